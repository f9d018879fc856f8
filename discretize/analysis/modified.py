"""From an iteration back to a flow."""

from functools import lru_cache

import sympy
from sympy.core.function import Application

from flows.flow import Flow, wrong_argument
from flows.language import vocabulary as words
from flows.language.algebra import linear_terms
from flows.language.first_order import SMOOTH_FUNCTIONS
from flows.language.parameters import count, switched_off
from flows.language.printing import text
from flows.language.vocabulary import t

from ..method import Method
from ..recurrence import Recurrence
from ..sequences import k, t0, xs
from .backward_error import POSITION, VELOCITY, Curve, start_curve
from .series import Expansion, Series, single
from .step_family import SCALE, step_family

MAX_ORDER = 4


def modified_flow(method: Method, order: int = 1) -> Flow:
    """The flow that a method follows up to an error of h^(order + 1), with the matching start.

    It is the method's own flow plus corrections in h, h², …, h^order, and iterate k belongs to the time
    t0 + k·h. Coefficients in k become coefficients in t. Simulate such a flow from `t0=method.t0`, as `compare` does.
    Under friction r/t the order holds for a fixed t0 > 0; from rest at a t0 that shrinks with h it is at most 2.

    Args:
        method: A recurrence, from `derive`, a preset or `Method`.
        order: The highest power of h that is kept, from 0 to 4.

    Returns:
        A flow, to simulate or to pass as `compare(..., flow=)`.

    Raises:
        TypeError: If `method` is no recurrence.
        ValueError: If it tends to no flow as its step shrinks, remembers more than that flow does, or has a
            coefficient that is not smooth in k.

    Example:
        >>> import discretize
        >>> discretize.modified_flow(discretize.gradient_descent(0.1))
        modified gradient_descent(h=0.1): x' + grad(x) + h/2*hess(x)*grad(x) = 0
    """
    if not isinstance(method, Method):
        raise TypeError(f"method must be a recurrence, from derive, a preset or Method; got {wrong_argument(method)}")
    if count(order, "order") > MAX_ORDER:
        raise ValueError(f"order must be at most {MAX_ORDER}, got {order}")
    family = step_family(method.blueprint, method.params, method.name)
    recurrence, zeros = family.recurrence, switched_off(family.params, family.recurrence.formulas)
    if (rough := _rough_part(recurrence)) is not None:
        raise ValueError(f"{method.name} has no modified flow: the coefficient {text(rough)} is not smooth in time")

    # The series are in the time t + delay, and the start is read at whatever time the flow starts.
    solved = tuple((e, f.xreplace(zeros).xreplace({t: t - family.delay})) for e, f in recurrence.solved.items())
    start = tuple((e, f.xreplace(zeros | {t0: t})) for e, f in recurrence.start.items())
    try:
        equation, initial = _expand(
            solved, recurrence.implicit, recurrence.state, start, family.step, family.unit, family.delay, order
        )
    except ValueError as error:
        raise ValueError(f"{method.name} has no modified flow: {error}") from None
    used = sympy.Tuple(equation, *initial).free_symbols
    values = {symbol: value for symbol, value in family.params.items() if symbol in used}
    return Flow(equation, values, initial=initial, name=f"modified {method.name}")


def _rough_part(recurrence: Recurrence) -> sympy.Expr | None:
    """A part of a coefficient that has no derivative in t, such as Min(2, 3/t) or (−1)**t."""
    for node in sympy.preorder_traversal(sympy.Tuple(*recurrence.solved.values())):
        is_call = isinstance(node, Application) and not isinstance(node, (words.Word, *SMOOTH_FUNCTIONS))
        if (is_call and node.has(t)) or (node.is_Pow and node.exp.has(t) and node.base.is_negative):
            return node
    return None


@lru_cache(maxsize=128)
def _expand(
    solved: tuple[tuple[sympy.Indexed, sympy.Expr], ...],
    implicit: tuple[sympy.Indexed, ...],
    state: tuple[sympy.Indexed, ...],
    start: tuple[tuple[sympy.Indexed, sympy.Expr], ...],
    step: sympy.Symbol,
    unit: sympy.Expr,
    delay: sympy.Expr,
    order: int,
) -> tuple[sympy.Expr, tuple[sympy.Expr, ...]]:
    curve = start_curve(Recurrence(dict(solved), implicit, state, dict(start)), step, unit)
    if len(state) > curve.order:
        raise ValueError("it remembers more than its flow does, so no start matches its first steps")
    for power in range(1, order + 1):
        curve.extend(power)

    def finished(vector: sympy.Expr) -> sympy.Expr:
        return vector.xreplace({t: t + delay, SCALE: 1})

    initial = [curve.recurrence.start[xs[k]]]
    if curve.order == 2:
        initial.append(_readable(_start_velocity(curve, order), step))
    highest = finished(_readable(curve.highest, step)).xreplace({POSITION: words.x, VELOCITY: words.x.diff(t)})
    equation = sympy.Add(words.x.diff(t, curve.order), *(-term for term in sympy.Add.make_args(highest)))
    return equation, tuple(map(finished, initial))


def _start_velocity(curve: Curve, order: int) -> Series:
    """The first velocity, at which the curve also passes through the second entry of the method's first state."""
    entry, expansion = curve.recurrence.state[1], Expansion(curve.step, order + 1)
    along = expansion.expression(curve.entry(entry, expansion))
    slope = sympy.expand(linear_terms(along)[VELOCITY]).as_leading_term(curve.step)
    position, velocity = expansion.of(curve.recurrence.start[xs[k]], {}), single(words.v0)
    for _ in range(order + 1):
        miss = expansion.of(along - curve.recurrence.start[entry], {POSITION: position, VELOCITY: velocity})
        velocity = Expansion(curve.step, order).combine((1, velocity), (-1 / slope, miss))
    return velocity


def _readable(series: Series, step: sympy.Symbol) -> sympy.Expr:
    """One term for each vector, with hess(p)·u for dgrad(p, u) wherever that is unambiguous."""
    vector = Expansion(step, 0).expression(series)
    centres = {atom.args[0] for atom in vector.atoms(words.dgrad)}

    def plain(centre: sympy.Expr, *directions: sympy.Expr) -> sympy.Expr:
        simple = len(directions) == 1 and len(centres) == 1
        return words.hess(centre) * directions[0] if simple else words.dgrad(centre, *sorted(directions, key=str))

    terms = linear_terms(vector).items()
    return sympy.Add(
        *(sympy.collect(sympy.expand(c), step, sympy.factor) * a.replace(words.dgrad, plain) for a, c in terms)
    )
