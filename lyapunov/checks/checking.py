"""Whether an energy contracted, and a bound held, at every step of one trajectory."""

import math
from typing import Any

import numpy as np
import sympy

from discretize.execution.comparison import flat_points
from flows.flow import Flow, wrong_argument
from flows.language.parameters import describe, is_symbolic, number
from flows.numeric.precision import double_precision, is_eager
from flows.trajectory import Origin, Trajectory

from ..audits import audit as audit_of
from ..classes import FunctionClass
from ..energy import Energy, as_energy
from .bounding import check_bound, read_bound
from .energies import refuse_symbols
from .membership import observe
from .minimiser import locate
from .natural import natural_energy, plain_gap
from .report import Report
from .steps import NO_STEPS, describe_violation, flow_steps, run_steps


@double_precision
def check(
    trajectory: Trajectory,
    energy: Any = None,
    *,
    x_star: Any = None,
    f_star: Any = None,
    factor: Any = None,
    rate: Any = None,
    bound: sympy.Rel | None = None,
    function_class: FunctionClass | None = None,
    **audit_options: Any,
) -> Report:
    """Test V[k+1] <= factor·V[k] along a run, or V' <= −rate·V along a flow, where factor = exp(−rate).

    Given neither, V must never rise and must fall at least once. The default energy is the natural one for the
    method or flow, and x* is searched for if it is not given. `function_class` is tested on the visited points.
    An `x_star` or `f_star` that f contradicts raises ValueError; one that is merely rounded is refined.

    `bound` is an inequality as `certify` takes it, and is tested at every point. With `C` in it, `constant` of the
    report is the least that this trajectory needs. An energy is then tested only if one, or a factor or rate, is given.
    """
    origin = _origin(trajectory)
    if function_class is not None and not isinstance(function_class, FunctionClass):
        raise TypeError(f"function_class must be a FunctionClass, got {wrong_argument(function_class)}")
    must_fall = factor is None and rate is None
    energy = None if energy is None else as_energy(energy)
    _refuse_symbols(energy, factor, rate, function_class)
    if bound is not None:
        read_bound(bound)  # which refuses a malformed one before x* is sought
    factor, rate = _level(factor, rate)
    system, objective, points = origin.system, origin.objective, flat_points(trajectory)
    improvised = False
    if energy is None and (bound is None or not must_fall):
        energy = natural_energy(system, function_class)
        improvised, energy = energy is None, energy or plain_gap(system)
    f_star = None if f_star is None else float(number(f_star, "f_star"))
    best = locate(objective, points, trajectory.values, x_star, f_star)
    continuous = isinstance(system, Flow)
    with np.errstate(all="ignore"):
        follow, level = (flow_steps, rate) if continuous else (run_steps, factor)
        steps = NO_STEPS if energy is None else follow(energy, trajectory, origin, best, level)
        bounded = None if bound is None else check_bound(bound, trajectory, origin, best)
    observed = None if function_class is None else observe(function_class, objective, points, trajectory.values, best)
    audit = audit_of(trajectory, best.x, best.value, **audit_options)
    if audit is None and audit_options:
        raise TypeError(f"check of {system.name} takes no argument {next(iter(audit_options))!r}")

    objections = []
    if steps.violated.any():
        objections.append(describe_violation(steps, points, level, continuous))
    elif energy is not None and not steps.informative.any():
        doubt = f" x* is known only to within {best.x_error:.3g}; pass x_star=." if best.x_error > 1e-9 else ""
        objections.append(f"No step is informative: the energy is zero, or at rounding level, throughout.{doubt}")
    elif energy is not None and (must_fall or factor < 1) and not (steps.fell & steps.informative).any():
        objections.append("The energy never falls by more than rounding.")
    objections += bounded.objections if bounded is not None else ()
    if not trajectory.success:
        objections.append(f"The trajectory ended early: {trajectory.status}.")
    if observed is not None and not observed.holds:
        objections.append("f is not in the given class.")
    if audit is not None and not audit.holds:
        objections.append("The method's own per-step tests did not hold.")
    shown = (steps.informative | steps.violated) & ~np.isnan(steps.rates)
    params = describe(system.params)
    return Report(
        f"{system.name}({params})" if params else system.name,
        continuous,
        energy,
        factor,
        steps.times,
        steps.energies,
        np.flatnonzero(shown) + steps.first,
        steps.rates[shown],
        steps.factors[shown],
        np.flatnonzero(steps.violated) + steps.first,
        tuple(objections),
        objective.layout.unflatten(best.x),
        x_star is None,
        observed,
        audit,
        improvised,
        x_star is not None and not np.allclose(objective.layout.flatten(x_star, "x_star"), best.x, rtol=0, atol=1e-6),
        bounded,
    )


def _origin(trajectory: Any) -> Origin:
    if not isinstance(trajectory, Trajectory):
        raise TypeError(f"check takes the result of run or simulate, got {wrong_argument(trajectory)}")
    origin = trajectory.origin
    if origin is None or not is_eager():
        raise ValueError("check needs a trajectory made from plain Python; call run or simulate outside jit and vmap")
    if origin.every != 1 or not origin.states:
        raise ValueError("check needs every iterate; run again without every= and keep=")
    if not origin.objective.still_gives(flat_points(trajectory), trajectory.values):
        raise ValueError("a value that f reads has changed since this trajectory was made; make it again")
    return origin


def _refuse_symbols(energy: Energy | None, factor: Any, rate: Any, function_class: FunctionClass | None) -> None:
    if energy is not None and energy.expression is not None:
        refuse_symbols(energy.expression, "the energy")
    for name, level in ("the factor", factor), ("the rate", rate):
        if is_symbolic(level):
            refuse_symbols(level, name)
    if function_class is not None:
        symbols = sympy.Tuple(*function_class.params.values()).free_symbols
        refuse_symbols(sympy.Tuple(*symbols), repr(function_class))


def _level(factor: Any, rate: Any) -> tuple[float, float]:
    if factor is not None and rate is not None:
        raise ValueError(f"give factor or rate, not both; got factor={factor} and rate={rate}")
    if factor is None:
        rate = 0.0 if rate is None else float(number(rate, "rate", minimum=0))
        return math.exp(-rate), rate
    factor = float(number(factor, "factor", positive=True))
    if factor > 1:
        raise ValueError(f"factor must be at most 1, or nothing contracts; got {factor}")
    return factor, -math.log(factor)
