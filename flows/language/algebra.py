"""Linear algebra on expressions: which are vectors, and how a vector splits into its terms."""

from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from functools import lru_cache

import sympy
from sympy.core.function import AppliedUndef

from . import vocabulary as words
from .kinds_of_values import Equation
from .printing import text
from .resting import read_floats

MAX_NODES = 5000
MAX_DEPTH = 40


class Kind(Enum):
    SCALAR = "scalar"
    VECTOR = "vector"
    MATRIX = "matrix"


_S, _V, _M = Kind.SCALAR, Kind.VECTOR, Kind.MATRIX
_SIGNATURES = {
    words.grad: ((_V,), _V),
    words.hess: ((_V,), _M),
    words.metric: ((_V,), _M),
    words.dgrad: ((_V,) * 16, _V),
    words.gap: ((_V,), _S),
    words.dot: ((_V, _V), _S),
    words.norm: ((_V, _M), _S),
}


def parse(expression: Equation, what: str) -> sympy.Expr:
    """A user's expression in our words and with exact numbers. An `Eq` becomes the difference of its sides."""
    return parse_together([(expression, what)])[0]


def parse_together(named: Iterable[tuple[Equation, str]]) -> list[sympy.Expr]:
    """As `parse` for each (expression, what it is). A float has one value in all of them."""
    exact = read_floats(sympy.Tuple(*(_checked(expression, what) for expression, what in named)))
    return list(exact.replace(lambda node: isinstance(node, sympy.Derivative), lambda node: node.doit()))


def _checked(expression: Equation, what: str) -> sympy.Expr:
    if isinstance(expression, sympy.Equality):
        expression = expression.lhs - expression.rhs
    if not isinstance(expression, sympy.Expr):
        raise TypeError(f"{what} must be a SymPy expression, got {expression!r}; build it from t, x, grad and hess")
    _refuse_oversized(expression, what)
    for symbol in expression.free_symbols:
        words.refuse_foreign_time(symbol)
    expression = expression.xreplace({sympy.Function("x")(words.t): words.x})
    if unknown := expression.atoms(AppliedUndef):
        raise ValueError(f"{what} uses the undefined function {unknown.pop()}; write it out in t and parameters")
    if expression.has(sympy.nan, sympy.oo, -sympy.oo, sympy.zoo, sympy.I):
        raise ValueError(f"{what} holds a number that is not real and finite: {text(expression)}")
    return expression


def _refuse_oversized(expression: sympy.Expr, what: str) -> None:
    level, nodes = [expression], 0
    for _ in range(MAX_DEPTH):
        nodes += len(level)
        if nodes > MAX_NODES:
            break
        level = [argument for node in level for argument in node.args]
    if level:
        raise ValueError(f"{what} is too large: the limits are {MAX_NODES} nodes and {MAX_DEPTH} levels of nesting")


@lru_cache(maxsize=65536)
def kind(expression: sympy.Basic) -> Kind:
    """Whether an expression is a scalar, a vector or a matrix. One that is none of them is refused."""
    if isinstance(expression, words.position | words.Vector | sympy.Indexed):
        return _V
    if isinstance(expression, sympy.Derivative):
        if expression.expr != words.x:
            raise ValueError(f"cannot evaluate the derivative {text(expression)}; write it out")
        return _V
    kinds = [kind(argument) for argument in expression.args]
    if type(expression) in _SIGNATURES:
        wanted, result = _SIGNATURES[type(expression)]
        for argument, found, needed in zip(expression.args, kinds, wanted, strict=False):
            if found is not needed and argument != 0:
                raise ValueError(f"in {text(expression)}, {text(argument)} is a {found.value}, not a {needed.value}")
        return result
    if all(found is _S for found in kinds):
        return _S
    if isinstance(expression, sympy.Add):
        for term, found in zip(expression.args, kinds, strict=True):
            if _V in kinds and found is not _V:
                raise ValueError(f"the {found.value} {text(term)} is added to a vector in {text(expression)}")
        return _V if _V in kinds else _M
    if isinstance(expression, sympy.Mul) and kinds.count(_V) <= 1:
        factors = [factor for factor, found in zip(expression.args, kinds, strict=True) if found is _M]
        if len(factors) > 1 and len(set().union(*map(matrices, factors))) > 1:
            raise ValueError(f"the order of the different matrices in {text(expression)} is ambiguous")
        return _V if _V in kinds else _M
    if isinstance(expression, sympy.Pow) and kinds[0] is _M and expression.exp.is_Integer:
        return _M
    raise ValueError(f"the term {text(expression)} is nonlinear in a vector or matrix; for a scalar use norm or dot")


def matrices(expression: sympy.Expr) -> set[sympy.Expr]:
    """The Hessians and metrics that a matrix expression is built from."""
    if isinstance(expression, words.hess | words.metric):
        return {expression}
    return set().union(*(matrices(argument) for argument in expression.args if kind(argument) is _M))


def require(expression: sympy.Expr, needed: Kind, what: str) -> None:
    if (found := kind(expression)) is not needed:
        raise ValueError(f"{what} must be a {needed.value}, but {text(expression)} is a {found.value}")


def linear_terms(vector: sympy.Expr) -> dict[sympy.Expr, sympy.Expr]:
    """A vector as {atom: coefficient}. Atoms are named vectors, derivatives of x and gradients."""
    if vector == 0:
        return {}
    if isinstance(vector, sympy.Add):
        terms: dict[sympy.Expr, sympy.Expr] = {}
        for summand in vector.args:
            for atom, coefficient in linear_terms(summand).items():
                terms[atom] = terms.get(atom, sympy.S.Zero) + coefficient
        return {atom: coefficient for atom, coefficient in terms.items() if coefficient != 0}
    if isinstance(vector, sympy.Mul):
        inner, scale = sympy.sift(vector.args, lambda factor: kind(factor) is _V, binary=True)
        return {atom: sympy.Mul(*scale, coefficient) for atom, coefficient in linear_terms(inner[0]).items()}
    return {vector: sympy.S.One}


def combine(terms: Mapping[sympy.Expr, sympy.Expr]) -> sympy.Expr:
    """The inverse of `linear_terms`."""
    return sympy.Add(*(coefficient * atom for atom, coefficient in terms.items()))


@lru_cache(maxsize=4096)
def reduce_coefficient(coefficient: sympy.Expr) -> sympy.Expr:
    """One normal form for equal rational functions. Whatever is not rational is left as it was written."""
    opaque: dict[sympy.Expr, sympy.Dummy] = {}

    pulses = _powers_in_divisors(coefficient)

    def hide(node: sympy.Expr) -> sympy.Expr:
        is_power = node.is_Pow and (node.exp.is_Integer or _is_root_of_symbol(node))
        if node.is_Add or node.is_Mul or (is_power and node not in pulses):
            return node.func(*map(hide, node.args))
        return node if node.is_Atom else opaque.setdefault(node, sympy.Dummy())

    reduced = sympy.factor(hide(coefficient))
    return reduced.xreplace({dummy: node for node, dummy in opaque.items()})


def _powers_in_divisors(coefficient: sympy.Expr) -> set[sympy.Expr]:
    """Such as (t − 37)**8 in 1/(1 + (t − 37)**8). Multiplied out, its terms would cancel in floats."""
    sums = (power.base for power in coefficient.atoms(sympy.Pow) if power.exp.is_negative and power.base.is_Add)
    powers = (power for total in sums for power in total.atoms(sympy.Pow) if power.exp.is_Integer and power.exp > 1)
    return {power for power in powers if power.base.is_Add and _may_vanish_in_time(power.base)}


def _may_vanish_in_time(total: sympy.Expr) -> bool:
    changes = any(symbol.name in ("k", "t") for symbol in total.atoms(sympy.Symbol))
    return changes and any(term.could_extract_minus_sign() for term in total.args)


def _is_root_of_symbol(power: sympy.Pow) -> bool:
    """`factor` takes s**(p/q) for a polynomial of degree p, so p and q have to be small."""
    small = power.exp.is_Rational and max(abs(power.exp.p), power.exp.q) <= 16
    return bool(power.base.is_Symbol and power.base.is_positive and small)


def tidy(vector: sympy.Expr, reduce: Callable[[sympy.Expr], sympy.Expr] = reduce_coefficient) -> sympy.Expr:
    """A vector with like terms collected, inside gradients too, so that equal points compare equal."""
    terms: dict[sympy.Expr, sympy.Expr] = {}
    for atom, coefficient in linear_terms(vector).items():
        if isinstance(atom, words.grad):
            atom = words.grad(tidy(atom.args[0], reduce))
        terms[atom] = terms.get(atom, sympy.S.Zero) + coefficient
    return combine({atom: reduce(coefficient) for atom, coefficient in terms.items()})
