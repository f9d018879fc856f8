"""The first-order system behind a flow, free of Hessians where a change of variables allows it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import sympy

from .algebra import Kind, kind, linear_terms, reduce_coefficient, tidy
from .isolation import isolate
from .printing import text
from .vocabulary import Vector, dot, grad, hess, norm, t, x

SMOOTH_FUNCTIONS = (sympy.exp, sympy.log, sympy.sin, sympy.cos, sympy.sinh, sympy.cosh, sympy.tanh, sympy.atan)
_JUST_AFTER_ZERO = sympy.Float(1e-100)
_UNDECIDED = sympy.Dummy()  # a choice that depends on the values of parameters


@dataclass(frozen=True, eq=False)
class FirstOrderForm:
    """state' = field(t, state). The state is (x,), (x, v) with v = x', or (x, w) with w = x' + β(t) grad(x)."""

    highest: sympy.Expr  # the flow solved for its highest derivative, in x, x' and t
    state: tuple[Vector, ...]
    field: tuple[sympy.Expr, ...]
    start: tuple[sympy.Expr, ...]  # the state at the start time t, in x0 and v0
    pole: sympy.Expr  # r, where the friction behaves like r/t near t = 0; otherwise 0
    field_at_pole: tuple[sympy.Expr, ...]  # the limit of the field as t → 0 from rest; empty if there is none

    @property
    def velocity(self) -> sympy.Expr:
        return self.field[0]

    @cached_property
    def is_plain(self) -> bool:
        """Whether the field is linear in the state and grad(x), with scalar coefficients that depend on t alone."""
        terms = [term for rate in self.field for term in linear_terms(rate).items()]
        return all(
            (isinstance(atom, Vector) or atom == grad(self.state[0])) and not coefficient.has(Vector)
            for atom, coefficient in terms
        )


def order_of(equation: sympy.Expr) -> int:
    order = max((derivative.derivative_count for derivative in equation.atoms(sympy.Derivative)), default=0)
    if order not in (1, 2):
        raise ValueError(
            f"a flow is of first or second order in x, but {text(equation)} is of order {order}; "
            "differentiate the x of `flows` by the t of `flows`, once or twice"
        )
    return int(order)


@lru_cache(maxsize=512)
def first_order_form(equation: sympy.Expr, initial: tuple[sympy.Expr, ...]) -> FirstOrderForm:
    order = order_of(equation)
    top, speed = x.diff(t, order), x.diff(t)
    for atom, coefficient in linear_terms(equation).items():
        if atom != top and (atom * coefficient).has(top):
            raise ValueError(f"the term {text(coefficient * atom)} is nonlinear in {text(top)}")
    highest = isolate(equation, top)
    if highest.has(top):
        raise ValueError(f"the term {text(linear_terms(equation)[top] * top)} is nonlinear in {text(top)}")
    point = Vector("x")
    if order == 1:
        return FirstOrderForm(highest, (point,), (highest.xreplace({x: point}),), initial[:1], sympy.S.Zero, ())

    friction = -linear_terms(highest).get(speed, sympy.S.Zero)
    beta = _hessian_damping(friction)
    partner = Vector("v" if beta == 0 else "w")
    velocity = partner - beta * grad(point)

    def in_state(acceleration: sympy.Expr) -> sympy.Expr:
        rate = tidy(acceleration + beta * hess(x) * speed + beta.diff(t) * grad(x))
        return tidy(rate.xreplace({speed: velocity, x: point}))

    field = (velocity, in_state(highest))
    start = (initial[0], initial[1] + beta * grad(initial[0]))
    pole = _pole(friction)
    at_pole: tuple[sympy.Expr, ...] = ()
    if pole != 0:
        # From rest x'/t tends to x''(0), so the friction acts as extra mass.
        limit = tidy(highest.xreplace({speed: sympy.S.Zero})) / (1 + pole) + beta.diff(t) * grad(x)
        limit = limit.xreplace({x: point}).xreplace({t: sympy.S.Zero})
        at_pole = () if limit.has(sympy.nan, sympy.zoo) else (sympy.S.Zero, limit)
    return FirstOrderForm(highest, (point, partner), field, start, pole, at_pole)


def _hessian_damping(friction: sympy.Expr) -> sympy.Expr:
    """β(t) in a friction α + β(t) hess(x). It is 0 unless β is smooth: at a jump of β, w would have to jump."""
    curvature = sympy.Dummy()
    beta = reduce_coefficient(friction.xreplace({hess(x): curvature}).diff(curvature))
    if beta.has(curvature, sympy.Derivative, sympy.Subs, x) or kind(beta) is not Kind.SCALAR:
        return sympy.S.Zero
    calls = [call for call in beta.atoms(sympy.core.function.Application) if call.has(t)]
    roots = [power for power in beta.atoms(sympy.Pow) if power.has(t) and not power.exp.is_Integer]
    return beta if all(isinstance(call, SMOOTH_FUNCTIONS) for call in calls) and not roots else sympy.S.Zero


def _pole(friction: sympy.Expr) -> sympy.Expr:
    scalar = friction.xreplace({hess(x): sympy.S.Zero})
    if kind(scalar) is not Kind.SCALAR or scalar.has(norm, dot):
        return sympy.S.Zero
    scalar = scalar.replace(lambda node: isinstance(node, sympy.Piecewise | sympy.Min | sympy.Max), _first_branch)
    product = sympy.expand_mul(reduce_coefficient(t * scalar))
    residue = product.xreplace({t: sympy.S.Zero})
    if residue.has(sympy.nan):  # such as t·coth(t)
        residue = sympy.limit(product, t, 0, "+")
    unknown = (sympy.nan, sympy.zoo, sympy.oo, -sympy.oo, sympy.Limit, sympy.AccumBounds, _UNDECIDED)
    return sympy.S.Zero if residue.has(*unknown) else residue


def _first_branch(choice: sympy.Expr) -> sympy.Expr:
    """The branch that holds just after t = 0."""
    if isinstance(choice, sympy.Piecewise):
        branches = choice.args
    else:
        wins = sympy.Le if isinstance(choice, sympy.Min) else sympy.Ge
        branches = [(part, sympy.And(*(wins(part, rival) for rival in choice.args))) for part in choice.args]
    for value, condition in branches:
        holds = condition.xreplace({t: _JUST_AFTER_ZERO})
        if holds is not sympy.false:
            return value if holds is sympy.true else _UNDECIDED
    return _UNDECIDED
