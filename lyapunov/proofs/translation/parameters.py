"""From `for_all=` to the kernel's unknowns. A square root becomes an unknown of its own, so that all is rational."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property, reduce
from itertools import count
from operator import add, mul
from typing import NamedTuple, TypeAlias

import sympy
from flint import fmpq

from discretize.sequences import k
from flows.language.algebra import parse
from flows.language.floats import fraction
from flows.language.parameters import declarations, rational, substitute
from flows.language.printing import text
from flows.language.vocabulary import t

from ..exact.sampling import at, constant, typical_values
from ..kernel.coefficients import MAX_PARAMETERS, ONE, TIME, Coefficient, Ratio, parts, quotient, unknown
from ..kernel.domain import Domain, Range

MAX_DEGREE = 24  # of a coefficient, in each parameter and in time
_LONG = 999

Real: TypeAlias = float | Fraction | sympy.Expr
ForAll: TypeAlias = Mapping[sympy.Symbol, tuple[Real, Real] | sympy.Interval]


class OutOfScope(ValueError):
    """A system, an energy or a class that proofs cannot speak about."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}, which is outside the scope of certify; use lyapunov.check on a run instead")


def exact(value: Real) -> fmpq:
    if type(value) is float:
        value = fraction(value)
    ratio = value if isinstance(value, Fraction | sympy.Rational) else rational(value)
    return fmpq(ratio.numerator, ratio.denominator)


def evaluate(node: sympy.Expr, known: Mapping[sympy.Expr, Coefficient]) -> Coefficient:
    """A rational function of the known symbols. Anything else raises `KeyError` with the part at fault."""
    if node.is_Rational:
        return fmpq(node.p, node.q)
    if node.is_Add or node.is_Mul:
        return _limited(reduce(add if node.is_Add else mul, (evaluate(part, known) for part in node.args)))
    if node.is_Pow and node.exp.is_Integer:
        return _limited(evaluate(node.base, known), abs(int(node.exp))) ** int(node.exp)
    return known[node]


def _limited(c: Coefficient, power: int = 1) -> Coefficient:
    if isinstance(c, Ratio) and power * max(max(part.degrees()) for part in parts(c)) > MAX_DEGREE:
        raise OutOfScope(f"a coefficient has a degree above {MAX_DEGREE}")
    return c


class Span(NamedTuple):
    """A range in SymPy's terms."""

    symbol: sympy.Symbol
    meaning: sympy.Expr
    low: sympy.Expr
    high: sympy.Expr
    has_low: bool
    has_high: bool


@dataclass(frozen=True, eq=False)
class Parameters:
    ranges: tuple[Range, ...] = ()
    symbols: tuple[sympy.Symbol, ...] = ()  # one for each unknown
    meanings: tuple[sympy.Expr, ...] = ()  # each unknown in the user's symbols
    rules: Mapping[sympy.Symbol, sympy.Expr] = field(default_factory=dict)  # each of the user's symbols in ours
    stated: tuple[Span, ...] = ()  # the ranges as they were given, before any root was named

    @classmethod
    def named(cls, ranges: tuple[Range, ...]) -> "Parameters":
        """For ranges that come from a file."""
        symbols = tuple(sympy.Symbol(span.name, real=True) for span in ranges)
        return cls(ranges, symbols, symbols, dict(zip(symbols, symbols, strict=True)))

    @property
    def spans(self) -> tuple[Span, ...]:
        """The ranges as a reader knows them."""
        return self.stated or tuple(
            Span(symbol, symbol, self.formula(low), sympy.oo if high is None else self.formula(high), *closed)
            for symbol, (_, low, high, *closed) in zip(self.symbols, self.ranges, strict=True)
        )

    def number(self, expression: sympy.Expr, what: str) -> Coefficient:
        """An expression in the user's symbols and in k or t."""
        if stray := expression.free_symbols - {*self.rules, k, t}:
            name = min(map(str, stray))
            raise ValueError(
                f"{what} holds the symbol {name}; give it a value, or a range as for_all={{{name}: (0, 1)}}"
            )
        known = {symbol: unknown(i) for i, symbol in enumerate(self.symbols)} | dict.fromkeys((k, t), unknown(TIME))
        try:
            rewritten = _rewritten(expression, self.rules)
            rewritten = rewritten.replace(
                lambda node: isinstance(node, sympy.Max | sympy.Min), lambda n: self._pick(n, known)
            )
            return evaluate(substitute(rewritten, {}), known)
        except KeyError as error:
            raise OutOfScope(
                f"{what} has the coefficient {text(expression)}, in which {text(error.args[0])} is no quotient of "
                "polynomials"
            ) from None

    def require_declared(self, symbol: sympy.Symbol, formula: sympy.Expr) -> None:
        """SymPy has simplified by what the symbol is declared to be, so its formula must be that on all ranges."""
        value, domain = self.number(formula, f"the parameter {symbol}"), Domain(dict(enumerate(self.ranges)))
        own = _rewritten(formula, self.rules)
        holds = {
            "nonnegative": lambda: domain.is_nonnegative(value),
            "nonpositive": lambda: domain.is_nonnegative(-value),
            "nonzero": lambda: domain.is_positive(value) or domain.is_positive(-value),
        }
        for fact in (*["nonnegative"] * bool(symbol.is_nonnegative), *declarations(symbol)):
            if not (getattr(own, f"is_{fact}") or (fact in holds and holds[fact]())):
                what = "its range holds other values" if formula == symbol else f"{text(formula)} may not be"
                fact = "positive" if fact == "nonnegative" and symbol.is_positive else fact
                raise ValueError(f"{symbol} is declared as {fact}, but {what}; declare it as real, or narrow for_all")

    @cached_property
    def _typical(self) -> dict[int, fmpq]:
        return typical_values(self.ranges) | {TIME: fmpq(10**9)}

    def _pick(self, extreme: sympy.Expr, known: Mapping[sympy.Expr, Coefficient]) -> sympy.Expr:
        """The argument that a Max or a Min equals on all of the ranges, if there is one."""
        sign, domain = 1 if isinstance(extreme, sympy.Max) else -1, Domain(dict(enumerate(self.ranges)))
        for winner in extreme.args:
            if all(domain.is_nonnegative(sign * evaluate(winner - other, known)) for other in extreme.args):
                return winner
        return extreme

    def formula(self, c: Coefficient, time: sympy.Symbol = t) -> sympy.Expr:
        """The inverse of `number`, in factors."""
        if not isinstance(c, Ratio):
            return sympy.Rational(int(c.p), int(c.q))
        words = [*self.meanings, *[time] * (TIME + 1 - len(self.meanings))]
        number, factors = fmpq(1), []
        for polynomial, sign in zip(parts(c), (1, -1), strict=True):
            content, found = polynomial.factor()
            number *= content**sign
            for factor, power in found:
                # Each factor is written so that it is positive, as 1 − q is.
                flip = -1 if constant(at(quotient(factor), self._typical)) < 0 else 1
                # Long whole numbers were short decimals before the factoring cleared their denominators.
                unit = flip * (abs(factor.coeffs()[0]) if max(map(abs, factor.coeffs())) > _LONG else ONE)
                number *= unit ** (sign * int(power))
                terms = (
                    self.formula(weight / unit)
                    * sympy.Mul(*(word ** int(n) for word, n in zip(words, powers, strict=True)))
                    for powers, weight in factor.terms()
                )
                factors.append(sympy.Add(*terms) ** (sign * int(power)))
        return sympy.Mul(self.formula(number), *factors)

    def at(self, values: Mapping[int, fmpq]) -> dict[sympy.Symbol, sympy.Expr]:
        """The user's symbols, for these values of the unknowns."""
        numbers = {symbol: self.formula(values[i]) for i, symbol in enumerate(self.symbols)}
        return {symbol: rule.xreplace(numbers) for symbol, rule in self.rules.items()}


NO_PARAMETERS = Parameters()


def read_parameters(for_all: ForAll | None, statement: Iterable[sympy.Expr]) -> Parameters:
    """`statement` holds every expression in which the symbols occur."""
    if not for_all:
        return NO_PARAMETERS
    if not isinstance(for_all, Mapping):
        raise TypeError(f"for_all must map symbols to intervals, as in {{q: (0, 1)}}; got {for_all!r}")
    if len(for_all) > MAX_PARAMETERS:
        raise ValueError(f"for_all has {len(for_all)} symbols, and the limit is {MAX_PARAMETERS}; fix some of them")
    rules: dict[sympy.Symbol, sympy.Expr] = {}
    spans = []
    for symbol, interval in for_all.items():
        spans.append(_read_span(symbol, interval, rules))
        rules[symbol] = spans[-1].symbol
    statement, stated = list(statement), tuple(spans)
    used = sympy.Tuple(*statement, *(end for span in spans for end in (span.low, span.high))).free_symbols
    if unused := [symbol for symbol, own in rules.items() if not used & {symbol, own}]:
        raise ValueError(f"for_all gives a range to {unused[0]}, but the claim holds no such symbol; put it in")
    for _ in range(2 * MAX_PARAMETERS):
        ends = (end for span in spans for end in (span.low, span.high))
        radicands = _radicands([*(_rewritten(part, rules) for part in statement), *ends], [s.symbol for s in spans])
        if not any(_name_root(radicand, spans, rules) for radicand in radicands):
            break
    symbols = tuple(span.symbol for span in spans)
    ranges = tuple(_range(span, symbols) for span in spans)
    found = Parameters(ranges, symbols, tuple(span.meaning for span in spans), rules, stated)
    _require_inside(found, list(for_all))
    return found


def _read_span(symbol: sympy.Symbol, interval: object, earlier: Mapping[sympy.Symbol, sympy.Expr]) -> Span:
    if type(symbol) is not sympy.Symbol or symbol.name in ("k", "t", "C"):
        raise TypeError(f"a key of for_all must be a SymPy symbol of your own, other than k, t and C; got {symbol!r}")
    if any(symbol.name == other.name for other in earlier):
        raise ValueError(f"two different symbols are both named {symbol.name!r}; create the symbol once")
    if symbol.is_integer or symbol.is_nonpositive:
        raise ValueError(f"{symbol} must range over an interval of reals; declare it as real or as positive")
    closed = (False, False)
    if isinstance(interval, sympy.Interval):
        closed = not interval.left_open, not interval.right_open
        interval = interval.start, interval.end
    if not isinstance(interval, tuple | list) or len(interval) != 2:
        raise ValueError(f"the range of {symbol} must be a pair, or a sympy.Interval with two ends; got {interval!r}")
    ends = []
    for end in interval:
        if end in (-math.inf, -sympy.oo):
            raise ValueError(
                f"the range of {symbol} needs a finite lower end; write the claim in -{symbol}, or split it"
            )
        infinite = end in (math.inf, sympy.oo)
        end = sympy.oo if infinite else parse(sympy.sympify(end, strict=True), f"the range of {symbol}")
        if stray := end.free_symbols - set(earlier):
            raise ValueError(f"the range of {symbol} uses {stray.pop()}, which must come before it in for_all")
        ends.append(_rewritten(end, earlier))
    if (ends[1] - ends[0]).is_nonpositive:
        raise ValueError(f"the range of {symbol} is empty; give its lower end first, and a single value as a number")
    return Span(_symbol_above(symbol.name, ends[0], closed[0]), symbol, ends[0], ends[1], *closed)


def _symbol_above(name: str, low: sympy.Expr, is_closed: bool) -> sympy.Symbol:
    """SymPy simplifies by what a symbol is declared to be, so that must hold at a closed end too."""
    if low.is_positive or (low.is_nonnegative and not is_closed):
        return sympy.Symbol(name, positive=True)
    return sympy.Symbol(name, nonnegative=True) if low.is_nonnegative else sympy.Symbol(name, real=True)


def is_root(node: sympy.Basic) -> bool:
    return bool(node.is_Pow and node.exp.is_Rational and node.exp.q == 2)


def _rewritten(expression: sympy.Expr, rules: Mapping[sympy.Symbol, sympy.Expr]) -> sympy.Expr:
    changed = expression.xreplace(rules).replace(is_root, lambda root: sympy.factor(root.base) ** root.exp)
    # A root may cancel, as that of L does in (sqrt(L) − q·sqrt(L))/(sqrt(L) + q·sqrt(L)).
    roots = [root for root in changed.atoms(sympy.Pow) if is_root(root) and root.free_symbols]
    is_plain = changed.free_symbols <= {s for rule in rules.values() for s in rule.free_symbols}
    return plain if roots and is_plain and not (plain := sympy.factor(changed)).has(*roots) else changed


def _radicands(expressions: Iterable[sympy.Expr], symbols: list[sympy.Symbol]) -> list[sympy.Expr]:
    """SymPy splits sqrt(mu/L) in two, so the roots in a product are taken together. Late symbols come first."""
    found = set()

    def visit(node: sympy.Basic) -> None:
        factors = node.args if node.is_Mul else (node,)
        roots = list(filter(is_root, factors))
        radicand = sympy.Mul(*(root.base ** (1 if root.exp > 0 else -1) for root in roots))
        if radicand.free_symbols and radicand.free_symbols <= set(symbols):
            found.add(radicand)
        for part in (part for factor in factors for part in factor.args):
            visit(part)

    for expression in expressions:
        visit(expression)
    return sorted(found, key=lambda r: (-max(map(symbols.index, r.free_symbols)), -len(r.free_symbols), str(r)))


def _name_root(radicand: sympy.Expr, spans: list[Span], rules: dict[sympy.Symbol, sympy.Expr]) -> bool:
    """Put the root in the place of its last symbol p, if the radicand rises with p as slope·p + offset does."""
    index = max(i for i, span in enumerate(spans) if radicand.has(span.symbol))
    span, p = spans[index], spans[index].symbol
    if not sympy.fraction(sympy.together(radicand))[0].has(p):
        radicand = 1 / radicand
    slope = sympy.factor(radicand.diff(p))
    if slope.has(p) or not (slope.is_positive or slope.is_negative) or (slope.is_negative and span.high is sympy.oo):
        return False
    taken = {symbol.name for symbol in (*rules, *(other.symbol for other in spans))}
    name = next(name for i in count() if (name := f"q{i or ''}") not in taken)
    offset = sympy.factor(radicand - slope * p)
    ends = [
        (end if end is sympy.oo else sympy.sqrt(sympy.factor(slope * end + offset)), closed)
        for end, closed in ((span.low, span.has_low), (span.high, span.has_high))
    ]
    (low, has_low), (high, has_high) = ends if slope.is_positive else ends[::-1]
    root = _symbol_above(name, low if low.is_positive else sympy.S.Zero, has_low)
    meaning = sympy.sqrt(radicand.xreplace({other.symbol: other.meaning for other in spans}))
    change = {p: (root**2 - offset) / slope}
    spans[index] = Span(root, meaning, low, high, has_low, has_high)
    for i, later in enumerate(spans[index + 1 :], start=index + 1):
        spans[i] = later._replace(low=_rewritten(later.low, change), high=_rewritten(later.high, change))
    rules.update({symbol: _rewritten(rule, change) for symbol, rule in rules.items()})
    return True


def _range(span: Span, symbols: tuple[sympy.Symbol, ...]) -> Range:
    known = {symbol: unknown(i) for i, symbol in enumerate(symbols)}
    try:
        low, high = evaluate(span.low, known), None if span.high is sympy.oo else evaluate(span.high, known)
    except KeyError as error:
        raise ValueError(
            f"the range of {text(span.meaning)} has an end with {text(error.args[0])}, which is not rational; "
            "choose rational ends"
        ) from None
    return Range(span.symbol.name, low, high, span.has_low, span.has_high and high is not None)


def _require_inside(found: Parameters, given: list[sympy.Symbol]) -> None:
    for index, symbol in enumerate(given):
        if not Domain(dict(enumerate(found.ranges[: index + 1]))).is_sound():
            raise ValueError(
                f"the range of {symbol} is empty, or is not defined, for some values of the symbols before it; "
                "narrow their ranges, and leave a singular end open"
            )
    for symbol in given:
        found.require_declared(symbol, symbol)
