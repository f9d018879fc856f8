"""From SymPy to exact statements: systems, energies and the inequalities of a class."""

import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache, reduce
from operator import add, mul
from typing import Any

import sympy
from flint import fmpq

from discretize.method import Method
from discretize.recurrence import Recurrence
from discretize.sequences import k, offset, shift
from flows.flow import Flow, wrong_argument
from flows.language import vocabulary as words
from flows.language.algebra import Kind, kind, linear_terms
from flows.language.floats import fraction
from flows.language.parameters import Params, rational, substitute
from flows.language.printing import text

from .forms import ONE, STAR, Formula, Scalar, Vector, atom, combination, grad_name, gradient, weighted_sum
from .points import Points
from .statement import START, System
from .writing import word_for

MAX_STATE = 12
MAX_POINTS = 8
MAX_TERMS = 400


class OutOfScope(ValueError):
    """A system, an energy or a class that proofs cannot speak about."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}, which is outside the scope of certify; use lyapunov.check on a run instead")


def exact(value: Any) -> fmpq:
    if type(value) is float:
        value = fraction(value)
    ratio = value if isinstance(value, Fraction | sympy.Rational) else rational(value)
    return fmpq(ratio.numerator, ratio.denominator)


def entry_name(entry: sympy.Indexed) -> str:
    if not re.fullmatch(r"[^\W\d]\w{0,29}", entry.base.name):
        raise ValueError(f"a proof names sequences by short identifiers; rename the sequence {entry.base.name!r}")
    return f"{entry.base.name}[k{offset(entry):+}]".replace("+0]", "]")


_terms = lru_cache(maxsize=4096)(linear_terms)


@lru_cache(maxsize=4096)
def _is_rational_function(coefficient: sympy.Expr) -> bool:
    if coefficient.is_Add or coefficient.is_Mul or (coefficient.is_Pow and coefficient.exp.is_Integer):
        return all(map(_is_rational_function, coefficient.args))
    return bool(coefficient.is_Rational or (coefficient.is_Symbol and coefficient not in (k, words.t)))


class _Reader:
    """Evaluates expressions for given vectors and parameters. It does arithmetic only, so new numbers are cheap."""

    def __init__(
        self,
        what: str,
        vectors: Mapping[sympy.Expr, Vector],
        params: Params,
        points: Points,
        within: sympy.Basic | None = None,
    ) -> None:
        self.within = within  # all of the system, whose irrationals are rounded alike
        self.what, self.vectors, self.params, self.points = what, dict(vectors), params, points
        self._read: dict[sympy.Expr, Vector] = {}
        self.numbers = {symbol: exact(value) for symbol, value in params.items() if kind(symbol) is Kind.SCALAR}

    def number(self, coefficient: sympy.Expr) -> fmpq:
        try:
            if _is_rational_function(coefficient):
                return self._evaluate(coefficient)
            if any(kind(node) is not Kind.SCALAR for node in sympy.preorder_traversal(coefficient)):
                raise OutOfScope(f"{self.what} has the coefficient {text(coefficient)} that depends on the state")
            if coefficient.has(k, words.t):
                raise OutOfScope(f"{self.what} has the coefficient {text(coefficient)} that changes with time")
            return exact(substitute(coefficient, self.params, self.within))
        except (ZeroDivisionError, TypeError):
            raise ValueError(f"the coefficient {text(coefficient)} of {self.what} is not a finite number") from None

    def _evaluate(self, node: sympy.Expr) -> fmpq:
        if node.is_Rational:
            return fmpq(node.p, node.q)
        if node.is_Symbol:
            return self.numbers[node]
        if node.is_Pow:
            return self._evaluate(node.base) ** int(node.exp)
        return reduce(add if node.is_Add else mul, map(self._evaluate, node.args))

    def vector(self, expression: sympy.Expr) -> Vector:
        if expression not in self._read:
            weights = ((self.number(coefficient), word) for word, coefficient in _terms(expression).items())
            self._read[expression] = combination((weight, self._word(word)) for weight, word in weights if weight)
        return self._read[expression]

    def _word(self, word: sympy.Expr) -> Vector:
        if word not in self.vectors:
            if not isinstance(word, words.grad):
                raise OutOfScope(f"{self.what} uses {text(word)} besides {self._known()} and gradients")
            self.vectors[word] = gradient(self.points.locate(self.vector(word.args[0])))
        return self.vectors[word]

    def _known(self) -> str:
        return ", ".join(text(word) for word in self.vectors if not isinstance(word, words.grad))

    def scalar(self, expression: sympy.Expr) -> Scalar:
        if expression == 0:
            return Scalar()
        if expression.is_Add:
            return weighted_sum((1, self.scalar(term)) for term in expression.args)
        if expression.is_Mul:
            inner, scale = sympy.sift(expression.args, _holds_vectors, binary=True)
            if len(inner) == 1:
                return weighted_sum([(reduce(mul, map(self.number, scale)), self.scalar(inner[0]))])
        if isinstance(expression, words.gap):
            return Scalar(gaps=((ONE, self.points.locate(self.vector(expression.args[0]))),))
        if isinstance(expression, words.dot):
            return Scalar(((ONE, self.vector(expression.args[0]), self.vector(expression.args[1])),))
        base, power = expression.as_base_exp()
        if isinstance(base, words.norm) and len(base.args) == 1 and power == 2:
            vector = self.vector(base.args[0])
            return Scalar(((ONE, vector, vector),))
        raise OutOfScope(f"{self.what} has the term {text(expression)}, not a multiple of a gap, a dot or a norm**2")

    def formula(self, expression: sympy.Expr) -> Formula:
        scalar = self.scalar(expression)
        points = self.points.within(scalar)
        if len(points) > MAX_POINTS or len(scalar.products) + len(scalar.gaps) > MAX_TERMS:
            raise OutOfScope(f"{self.what} has more than {MAX_POINTS} points or {MAX_TERMS} terms")
        return Formula(scalar, points)


@lru_cache(maxsize=4096)
def _holds_vectors(factor: sympy.Expr) -> bool:
    return not factor.is_Atom and factor.has(words.gap, words.dot, words.norm)


def read_system(system: Any) -> System:
    if isinstance(system, Method):
        return _read_method(system.recurrence, system.params)
    if isinstance(system, Flow):
        return _read_flow(system)
    raise TypeError(f"system must be a Method or a Flow, got {wrong_argument(system)}")


def _read_flow(flow: Flow) -> System:
    state = {word: atom(word.name) for word in flow.form.state}
    reader = _Reader("the flow", state, flow.params, Points(), sympy.Tuple(*flow.formulas))
    update = {word.name: reader.vector(rate) for word, rate in zip(flow.form.state, flow.form.field, strict=True)}
    return _with_start(True, update, reader, flow.form.start)


@lru_cache(maxsize=512)
def _layout(recurrence: Recurrence) -> tuple[list[tuple[str, sympy.Expr, sympy.Expr]], list[sympy.Expr]]:
    """Each entry of the state with its name and successor, and the gradients that are taken at unknown points."""
    calls = sympy.Tuple(*(recurrence.solved[entry] for entry in recurrence.implicit)).atoms(words.grad)
    implicit = [call for call in calls if call.has(*recurrence.solved)]
    state = [(entry_name(entry), entry, shift(entry, 1)) for entry in recurrence.state]
    return state, sorted(implicit, key=sympy.default_sort_key)


def _read_method(recurrence: Recurrence, params: Params) -> System:
    state, implicit = _layout(recurrence)
    if len(state) > MAX_STATE:
        raise OutOfScope(f"the method has a state of {len(state)} vectors, more than {MAX_STATE}")
    reader = _Reader(
        "the method", {entry: atom(name) for name, entry, _ in state}, params, Points(), recurrence.formulas
    )
    # A gradient at an unknown point gets its name first and its position last, which cuts the cycle.
    names = {call: f"z{i}" for i, call in enumerate(implicit, start=1)}
    reader.vectors |= {call: atom(grad_name(name)) for call, name in names.items()}
    for entry, formula in recurrence.solved.items():
        reader.vectors[entry] = reader.vector(formula)
    for call, name in names.items():
        position = reader.vector(call.args[0])
        reader.points.positions[name] = position
    update = {name: reader.vectors[after] for name, _, after in state}
    return _with_start(False, update, reader, tuple(recurrence.start[entry] for _, entry, _ in state))


@lru_cache(maxsize=512)
def _at_rest(start: tuple[sympy.Expr, ...]) -> list[sympy.Expr]:
    return [entry.xreplace({words.v0: sympy.S.Zero}) for entry in start]


def _with_start(is_flow: bool, update: dict[str, Vector], step: _Reader, start: tuple[sympy.Expr, ...]) -> System:
    points = step.points.behind(update.values())
    if len(points) > MAX_POINTS:
        raise OutOfScope(f"{step.what} takes {len(points)} gradients a step, more than {MAX_POINTS}")
    reader = _Reader("the start", {words.x0: atom(START)}, step.params, Points(points), step.within)
    try:
        rest = dict(zip(update, map(reader.vector, _at_rest(start)), strict=True))
    except OutOfScope:  # a proof holds from any state, so it can do without the start
        return System(is_flow, update, points, None)
    return System(is_flow, update, points | reader.points.behind(rest.values()), rest)


@lru_cache(maxsize=1024)
def read_inequality(expression: sympy.Expr, label: str, params: tuple[tuple[sympy.Symbol, Any], ...]) -> Formula:
    vectors = {words.Vector(name): atom(name) for name in ("p", "q", STAR)}
    return _Reader(f"the inequality {label!r}", vectors, dict(params), Points()).formula(expression)


def read_energy(expression: sympy.Expr, system: System) -> Formula:
    points = Points()
    vectors = {word_for(name): atom(name) for name in (*system.update, STAR) if name not in ("v", "w")}
    if system.is_flow:  # x' is not a variable, but the flow says what it is
        velocity = system.update[system.x]
        points = Points(Points(system.points).behind([velocity]))
        vectors[words.x.diff(words.t)] = velocity
    return _Reader("the energy", vectors, {}, points).formula(expression)
