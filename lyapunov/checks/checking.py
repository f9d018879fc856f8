"""Whether an energy contracted, and a bound held, at every step of one trajectory."""

import math
from typing import NamedTuple

import numpy as np
import sympy

from discretize.execution.comparison import flat_points
from discretize.runnable import Runnable
from flows.flow import Flow, wrong_argument
from flows.language.kinds_of_values import NumberLike, NumberOrFormula
from flows.language.parameters import describe, is_symbolic, number
from flows.numeric.arrays import PyTree, RealLike
from flows.numeric.precision import double_precision, is_eager
from flows.trajectory import Origin, Trajectory

from ..audits import audit as audit_of
from ..classes import FunctionClass
from ..energy import Energy, EnergyLike, as_energy
from .bounding import Bounded, check_bound, read_bound
from .energies import refuse_symbols
from .membership import observe
from .minimiser import Minimiser, locate
from .natural import natural_energy, plain_gap
from .report import Report
from .samples import Samples
from .steps import NO_STEPS, StepVerdicts, describe_violation, flow_steps, run_steps


class _Claim(NamedTuple):
    """What is to be tested."""

    energy: Energy | None
    factor: float
    rate: float
    must_fall: bool
    bound: sympy.Rel | None
    improvised: bool  # the energy is f − f*, for want of a better one


class _Findings(NamedTuple):
    samples: Samples
    steps: StepVerdicts
    bounded: Bounded | None

    @property
    def violated(self) -> bool:
        return bool(self.steps.violated.any() or (self.bounded is not None and self.bounded.violated.any()))


@double_precision
def check(
    trajectory: Trajectory,
    energy: EnergyLike | None = None,
    *,
    x_star: PyTree | None = None,
    f_star: NumberLike | None = None,
    factor: NumberOrFormula | None = None,
    rate: NumberOrFormula | None = None,
    bound: sympy.Rel | None = None,
    function_class: FunctionClass | None = None,
    **audit_options: RealLike | None,
) -> Report:
    """Test V[k+1] <= factor·V[k] along a run, or V' <= −rate·V along a flow, where factor = exp(−rate).

    Given neither, V must never rise and must fall at least once. A flow is tested between its saved times too.

    Args:
        trajectory: The result of `run` or `simulate`, from plain Python and with every iterate.
        energy: V, as an `Energy` or as what one takes. By default it is the natural one for the method or flow.
        x_star: The minimiser, which is refined if it is rounded. By default a local one is searched for.
        f_star: The value of f at the minimiser, which is compared with what f gives there.
        factor: By how much V must shrink in each step or unit of time. 1 means: it never rises.
        rate: The same claim as −log(factor).
        bound: An inequality as `certify` takes it. With `C` in it, `constant` of the report is the least that this
            trajectory needs. An energy is then tested only if one, or a factor or rate, is given.
        function_class: A class whose inequalities are tested on the visited points.
        **audit_options: For CEQN, `self_concordance` is the constant that its rate bound needs.

    Returns:
        A `Report`, which is true only if everything held.

    Raises:
        ValueError: f has no minimiser nearby, or contradicts `x_star` or `f_star`; the trajectory lacks iterates or
            is out of date; both `factor` and `rate` are given; or an argument holds a symbol without a value.
        TypeError: An argument has the wrong type or an unknown name.

    Example:
        >>> import discretize, lyapunov
        >>> run = discretize.run(discretize.gradient_descent(0.5), lambda x: x**2 / 2, 1.0, steps=5)
        >>> lyapunov.check(run, factor=0.25).holds, lyapunov.check(run, factor=0.2).holds
        (True, False)
    """
    origin = _origin(trajectory)
    system, objective = origin.system, origin.objective
    claim = _read_claim(system, energy, factor, rate, bound, function_class)
    saved = Samples(trajectory.ts, origin, int(trajectory.steps))
    given_value = None if f_star is None else float(number(f_star, "f_star"))
    best = locate(objective, saved.points, trajectory.values, x_star, given_value)

    findings = _examine(claim, saved, best)
    observed = None
    if function_class is not None:
        observed = observe(function_class, objective, saved.points, trajectory.values, best)
    audit = audit_of(trajectory, best.x, best.value, **audit_options)
    if audit is None and audit_options:
        raise TypeError(f"check of {system.name} takes no argument {next(iter(audit_options))!r}")

    objections = _objections(claim, findings, best)
    if not trajectory.success:
        objections.append(f"The trajectory ended early: {trajectory.status}.")
    if observed is not None and not observed.holds:
        objections.append("f is not in the given class.")
    if audit is not None and not audit.holds:
        objections.append("The method's own per-step tests did not hold.")

    steps, params = findings.steps, describe(system.params)
    shown = (steps.informative | steps.violated) & ~np.isnan(steps.rates)
    given_point = best.x if x_star is None else objective.layout.flatten(x_star, "x_star")
    return Report(
        subject=f"{system.name}({params})" if params else system.name,
        continuous=isinstance(system, Flow),
        energy=claim.energy,
        factor=claim.factor,
        times=steps.times,
        energies=steps.energies,
        steps=np.flatnonzero(shown) + steps.first,
        rates=steps.rates[shown],
        factors=steps.factors[shown],
        violations=np.flatnonzero(steps.violated) + steps.first,
        objections=tuple(objections),
        x_star=objective.layout.unflatten(best.x),
        x_star_found=x_star is None,
        observed=observed,
        audit=audit,
        improvised=claim.improvised,
        x_star_refined=not np.allclose(given_point, best.x, rtol=0, atol=1e-6),
        bound=findings.bounded,
    )


def _read_claim(
    system: Flow | Runnable,
    written: EnergyLike | None,
    factor: NumberOrFormula | None,
    rate: NumberOrFormula | None,
    bound: sympy.Rel | None,
    function_class: FunctionClass | None,
) -> _Claim:
    if function_class is not None and not isinstance(function_class, FunctionClass):
        raise TypeError(f"function_class must be a FunctionClass, got {wrong_argument(function_class)}")
    energy = None if written is None else as_energy(written)
    _refuse_symbols(energy, factor, rate, function_class)
    if bound is not None:
        read_bound(bound)  # which refuses a malformed one before x* is sought
    level, has_level = _level(factor, rate), factor is not None or rate is not None
    improvised = False
    if energy is None and (bound is None or has_level):
        natural = natural_energy(system, function_class)
        energy, improvised = natural or plain_gap(system), natural is None
    return _Claim(energy, *level, not has_level or level[0] < 1, bound, improvised)


def _examine(claim: _Claim, saved: Samples, best: Minimiser) -> _Findings:
    """The findings at the saved points, unless only the states between them show a violation. C must cover both."""
    findings = _judge(claim, saved, best)
    if findings.violated or (filled := saved.filled_in()) is None:
        return findings
    closer = _judge(claim, filled, best)
    if closer.violated:
        return closer
    needed = closer.bounded and closer.bounded.constant
    return _judge(claim, saved, best, needed) if needed else findings


def _judge(claim: _Claim, samples: Samples, best: Minimiser, least: float = 0.0) -> _Findings:
    with np.errstate(all="ignore"):
        if claim.energy is None:
            steps = NO_STEPS
        elif isinstance(samples.origin.system, Flow):
            steps = flow_steps(claim.energy, samples, best, claim.rate)
        else:
            steps = run_steps(claim.energy, samples, best, claim.factor)
        bounded = None if claim.bound is None else check_bound(claim.bound, samples, best, least)
    return _Findings(samples, steps, bounded)


def _objections(claim: _Claim, findings: _Findings, best: Minimiser) -> list[str]:
    """Those to the energy and to the bound."""
    samples, steps, bounded = findings
    continuous = isinstance(samples.origin.system, Flow)
    found = []
    if steps.violated.any():
        found.append(describe_violation(steps, samples.points, claim.rate if continuous else claim.factor, continuous))
    elif claim.energy is not None and not steps.informative.any():
        doubt = f" x* is known only to within {best.x_error:.3g}; pass x_star=." if best.x_error > 1e-9 else ""
        found.append(f"No step is informative: the energy is zero, or at rounding level, throughout.{doubt}")
    elif claim.energy is not None and claim.must_fall and not (steps.fell & steps.informative).any():
        found.append("The energy never falls by more than rounding.")
    return found if bounded is None else [*found, *bounded.objections]


def _origin(trajectory: Trajectory) -> Origin:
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


def _refuse_symbols(
    energy: Energy | None,
    factor: NumberOrFormula | None,
    rate: NumberOrFormula | None,
    function_class: FunctionClass | None,
) -> None:
    if energy is not None and energy.expression is not None:
        refuse_symbols(energy.expression, "the energy")
    for name, level in ("the factor", factor), ("the rate", rate):
        if is_symbolic(level):
            refuse_symbols(level, name)
    if function_class is not None:
        symbols = sympy.Tuple(*function_class.params.values()).free_symbols
        refuse_symbols(sympy.Tuple(*symbols), repr(function_class))


def _level(factor: NumberOrFormula | None, rate: NumberOrFormula | None) -> tuple[float, float]:
    if factor is not None and rate is not None:
        raise ValueError(f"give factor or rate, not both; got factor={factor} and rate={rate}")
    if factor is None:
        rate = 0.0 if rate is None else float(number(rate, "rate", minimum=0))
        return math.exp(-rate), rate
    factor = float(number(factor, "factor", positive=True))
    if factor > 1:
        raise ValueError(f"factor must be at most 1, or nothing contracts; got {factor}")
    return factor, -math.log(factor)
