"""From SymPy to exact statements: systems, energies and the inequalities of a class."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import sympy

from discretize.method import Method
from discretize.recurrence import Recurrence
from discretize.sequences import k, offset, shift
from flows.flow import Flow, wrong_argument
from flows.language import vocabulary as words
from flows.language.algebra import Kind, kind, linear_terms
from flows.language.parameters import Params, is_symbolic, substitute
from flows.language.printing import text

from ..exact.successors import is_explicit
from ..kernel.coefficients import ONE, TIME, ZERO, Coefficient, unknown
from ..kernel.forms import (
    STAR,
    START,
    P,
    Q,
    Query,
    Scalar,
    Variable,
    Vector,
    atom,
    combination,
    queries_behind,
    weighted_sum,
)
from ..kernel.queries import Queries, gradient
from ..kernel.statement import System
from .parameters import NO_PARAMETERS, OutOfScope, Parameters, evaluate, exact

MAX_STATE = 12
MAX_POINTS = 8
MAX_TERMS = 400

ORACLE = "f"

_CLOCKS = "the time of a flow is t, and the counter of a method is k"

_terms = lru_cache(maxsize=4096)(linear_terms)


def variable(entry: sympy.Indexed) -> Variable:
    if not re.fullmatch(r"[^\W\d]\w{0,29}", entry.base.name):
        raise ValueError(f"a proof names sequences by short identifiers; rename the sequence {entry.base.name!r}")
    return Variable(entry.base.name, offset(entry))


class Numbers:
    """What the coefficients of one system, energy or class are. It does arithmetic only, so new numbers are cheap."""

    def __init__(
        self,
        params: Params,
        parameters: Parameters,
        time: Mapping[sympy.Symbol, Coefficient],
        within: sympy.Basic | None = None,
    ) -> None:
        self.params, self.parameters, self.time = params, parameters, time
        self._within = within  # all of the system, whose irrationals are rounded alike
        scalars = [(symbol, value) for symbol, value in params.items() if kind(symbol) is Kind.SCALAR]
        for symbol, value in scalars:
            if is_symbolic(value) and value.has(k, words.t):
                raise ValueError(f"{symbol} is a parameter here, and has no value; {_CLOCKS}")
        self._known = {
            symbol: parameters.number(value, f"the parameter {symbol}") if is_symbolic(value) else exact(value)
            for symbol, value in scalars
        } | dict(time)

    def __call__(self, coefficient: sympy.Expr, what: str) -> Coefficient:
        try:
            try:
                return evaluate(coefficient, self._known)
            except KeyError:
                return self._irrational(coefficient, what)
        except (ZeroDivisionError, TypeError):
            raise ValueError(f"the coefficient {text(coefficient)} of {what} is not a finite number") from None

    def _irrational(self, coefficient: sympy.Expr, what: str) -> Coefficient:
        if any(kind(node) is not Kind.SCALAR for node in sympy.preorder_traversal(coefficient)):
            raise OutOfScope(f"{what} has the coefficient {text(coefficient)} that depends on the state")
        if stray := coefficient.free_symbols & {k, words.t} - set(self.time):
            raise ValueError(f"{what} has a coefficient that holds {stray.pop()}, but {_CLOCKS}")
        fixed = {symbol: self.parameters.formula(c) for symbol, c in self.time.items() if c != unknown(TIME)}
        value = substitute(coefficient.xreplace(fixed), self.params, self._within)
        return exact(value) if value.is_number else self.parameters.number(value, what)


class Reader:
    """Evaluates expressions for given vectors."""

    def __init__(self, what: str, vectors: Mapping[sympy.Expr, Vector], numbers: Numbers, queries: Queries) -> None:
        self.what, self.vectors, self.numbers, self.queries = what, dict(vectors), numbers, queries
        self._read: dict[sympy.Expr, Vector] = {}

    def number(self, coefficient: sympy.Expr) -> Coefficient:
        return self.numbers(coefficient, self.what)

    def vector(self, expression: sympy.Expr) -> Vector:
        if expression not in self._read:
            weights = ((self.number(coefficient), word) for word, coefficient in _terms(expression).items())
            self._read[expression] = combination((weight, self._word(word)) for weight, word in weights if weight)
        return self._read[expression]

    def _word(self, word: sympy.Expr) -> Vector:
        if word not in self.vectors:
            if not isinstance(word, words.grad):
                known = ", ".join(text(word) for word in self.vectors if not isinstance(word, words.grad))
                raise OutOfScope(f"{self.what} uses {text(word)} besides {known} and gradients")
            self.vectors[word] = gradient(self.queries.ask(ORACLE, self.vector(word.args[0])))
        return self.vectors[word]

    def _scalar(self, expression: sympy.Expr) -> Scalar:
        if expression == 0:
            return Scalar()
        if expression.is_Add:
            return weighted_sum((1, self._scalar(term)) for term in expression.args)
        scale, inner = scale_and_rest(expression)
        if scale != 1:
            return weighted_sum([(self.number(scale), self._scalar(inner))])
        if isinstance(expression, words.gap):
            query = self.queries.ask(ORACLE, self.vector(expression.args[0]))
            return Scalar(gaps=((ONE, query),) if query else ())
        if isinstance(expression, words.dot):
            return Scalar(((ONE, self.vector(expression.args[0]), self.vector(expression.args[1])),))
        base, power = expression.as_base_exp()
        if isinstance(base, words.norm) and len(base.args) == 1 and power == 2:
            vector = self.vector(base.args[0])
            return Scalar(((ONE, vector, vector),))
        if isinstance(expression, words.norm) and len(expression.args) == 1:
            raise OutOfScope(f"{self.what} has the term {text(expression)} without its square")
        raise OutOfScope(f"{self.what} has the term {text(expression)}, not a multiple of a gap, a dot or a norm**2")

    def scalar(self, expression: sympy.Expr) -> Scalar:
        scalar = self._scalar(expression)
        if len(scalar.queries) > MAX_POINTS or len(scalar.products) + len(scalar.gaps) > MAX_TERMS:
            raise OutOfScope(f"{self.what} has more than {MAX_POINTS} points or {MAX_TERMS} terms")
        if not all(map(is_explicit, scalar.queries)):
            raise OutOfScope(f"{self.what} uses a point that an implicit step has yet to find")
        return scalar


@lru_cache(maxsize=4096)
def scale_and_rest(term: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr]:
    """A term as the product of its factors without vectors, and of those with."""
    factors = sympy.Mul.make_args(term)
    rest, scale = sympy.sift(factors, lambda factor: factor.has(words.gap, words.dot, words.norm), binary=True)
    return sympy.Mul(*scale), sympy.Mul(*rest)


class Reading(NamedTuple):
    """A system, and the words in which statements about it are written."""

    system: System
    parameters: Parameters
    words: Mapping[sympy.Expr, Vector]

    @property
    def time(self) -> sympy.Symbol:
        return words.t if self.system.is_flow else k

    def reader(self, what: str, *, at_start: bool = False) -> Reader:
        """For expressions in the state or, `at_start`, in x0."""
        vectors = {words.x0: atom(START), words.x_star: atom(STAR)} | ({} if at_start else dict(self.words))
        numbers = Numbers({}, self.parameters, {self.time: unknown(TIME)})
        return Reader(what, vectors, numbers, Queries(self.system.queries))


def read_system(system: Method | Flow, parameters: Parameters = NO_PARAMETERS, t0: Coefficient = ZERO) -> Reading:
    if isinstance(system, Method):
        return _read_method(system.recurrence, system.params, parameters)
    if isinstance(system, Flow):
        return _read_flow(system, parameters, t0)
    raise TypeError(f"system must be a Method or a Flow, got {wrong_argument(system)}")


def _read_flow(flow: Flow, parameters: Parameters, t0: Coefficient) -> Reading:
    form, within = flow.form, sympy.Tuple(*flow.formulas)
    state = {word: atom(Variable(word.name)) for word in form.state}
    numbers = Numbers(flow.params, parameters, {words.t: unknown(TIME)}, within)
    reader = Reader("the flow", state | {words.x0: atom(START)}, numbers, Queries())
    update = {Variable(word.name): reader.vector(rate) for word, rate in zip(form.state, form.field, strict=True)}
    start = _read_start(update, form.start, Numbers(flow.params, parameters, {words.t: t0}, within))
    system = System(True, update, start, t0, parameters.ranges)
    return Reading(system, parameters, {words.x: atom(system.x), words.x.diff(words.t): update[system.x]})


@lru_cache(maxsize=512)
def _layout(recurrence: Recurrence) -> tuple[list[tuple[Variable, sympy.Expr, sympy.Expr]], list[sympy.Expr]]:
    """Each entry of the state with its variable and successor, and the gradients that are taken at unknown points."""
    calls = sympy.Tuple(*(recurrence.solved[entry] for entry in recurrence.implicit)).atoms(words.grad)
    implicit = [call for call in calls if call.has(*recurrence.solved)]
    state = [(variable(entry), entry, shift(entry, 1)) for entry in recurrence.state]
    return state, sorted(implicit, key=sympy.default_sort_key)


def _read_method(recurrence: Recurrence, params: Params, parameters: Parameters) -> Reading:
    state, implicit = _layout(recurrence)
    if len(state) > MAX_STATE:
        raise OutOfScope(f"the method has a state of {len(state)} vectors, more than {MAX_STATE}")
    numbers = Numbers(params, parameters, {k: unknown(TIME)}, recurrence.formulas)
    vectors = {entry: atom(name) for name, entry, _ in state} | {words.x0: atom(START)}
    reader = Reader("the method", vectors, numbers, Queries())
    # A query at an unknown point is made first and placed last, which cuts the cycle.
    queries = {call: Query(ORACLE, {}) for call in implicit}
    reader.vectors |= {call: atom(query) for call, query in queries.items()}
    for entry, formula in recurrence.solved.items():
        reader.vectors[entry] = reader.vector(formula)
    for call, query in queries.items():
        query.position.update(reader.vector(call.args[0]))
    update = {name: reader.vectors[after] for name, _, after in state}
    first = tuple(recurrence.start[entry] for _, entry, _ in state)
    start = _read_start(update, first, Numbers(params, parameters, {k: ZERO}, recurrence.formulas))
    known = {word: vector for word, vector in reader.vectors.items() if word.is_Indexed}
    return Reading(System(False, update, start, ZERO, parameters.ranges), parameters, known)


@lru_cache(maxsize=512)
def _at_rest(start: tuple[sympy.Expr, ...]) -> list[sympy.Expr]:
    return [entry.xreplace({words.v0: sympy.S.Zero}) for entry in start]


def _read_start(
    update: dict[Variable, Vector], start: tuple[sympy.Expr, ...], numbers: Numbers
) -> dict[Variable, Vector] | None:
    if (asked := len(queries_behind(update.values()))) > MAX_POINTS:
        raise OutOfScope(f"the system takes {asked} gradients a step, more than {MAX_POINTS}")
    reader = Reader("the start", {words.x0: atom(START)}, numbers, Queries())
    try:
        return dict(zip(update, map(reader.vector, _at_rest(start)), strict=True))
    except OutOfScope:  # a factor holds from any state, so it can do without the start
        return None


def read_inequality(expression: sympy.Expr, label: str, numbers: Numbers) -> Scalar:
    vectors = {words.Vector(name.name): atom(name) for name in (P, Q, STAR)}
    return Reader(f"the inequality {label!r}", vectors, numbers, Queries()).scalar(expression)
