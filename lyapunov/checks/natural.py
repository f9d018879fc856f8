"""The energy that `check` uses when it is given none."""

from discretize.method import Method
from discretize.runnable import Runnable
from discretize.sequences import k, xs
from flows.flow import Flow
from flows.language.vocabulary import gap, grad, norm, t, x

from ..classes import FunctionClass
from ..energy import Energy
from ..published.for_flows import vanishing_energy
from ..published.for_methods import THEOREM_13, heavy_ball_energy
from ..published.recognition import as_damped_flow, as_heavy_ball, as_nesterov
from ..published.theorems import theorem


def natural_energy(system: Flow | Runnable, function_class: FunctionClass | None) -> Energy | None:
    """None for a system with inertia that is of no known kind."""
    flow, ball, nesterov = as_damped_flow(system), as_heavy_ball(system), as_nesterov(system)
    if flow is not None and flow.alpha != 0 and flow.r != 0:
        flow = None
    if function_class is not None and (flow or ball or nesterov) and (bound := theorem(system, function_class)):
        return bound.energy
    if flow is not None and flow.r == 0:
        mechanical = (1 + flow.alpha * flow.beta) * gap(x) + norm(x.diff(t) + flow.beta * grad(x)) ** 2 / 2
        return Energy(mechanical, name="the mechanical energy")
    if flow is not None and flow.beta == 0:
        return Energy(vanishing_energy(flow), name="the energy of the r/t theorem")
    if ball is not None and (ball.momentum or ball.correction):
        return Energy(heavy_ball_energy(ball), name=f"the energy of {THEOREM_13.title}")
    if nesterov is not None and nesterov.momentum and nesterov.step > 0:
        kinetic = nesterov.momentum**2 * norm(xs[k] - xs[k - 1]) ** 2 / (2 * nesterov.step)
        return Energy(gap(xs[k]) + kinetic, name="the mechanical energy")
    if (varying := as_nesterov(system, varying=True)) and varying.momentum.has(k) and varying.step > 0:
        # It never rises on a convex f if step ≤ 1/L, the momentum stays within ±1 and there is no correction.
        kinetic = norm(xs[k] - xs[k - 1]) ** 2 / (2 * varying.step)
        return Energy(gap(xs[k]) + kinetic, name="the mechanical energy")
    if isinstance(system, Flow):
        inertial = system.order > 1
    else:
        inertial = isinstance(system, Method) and len(system.recurrence.state) > 1 and not (ball or nesterov)
    return None if inertial else plain_gap(system)


def plain_gap(system: Flow | Runnable) -> Energy:
    return Energy(gap(x if isinstance(system, Flow) else xs[k]), name="f − f*")
