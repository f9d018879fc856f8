"""The order in which families of energies, degrees and inequalities are tried for one statement."""

from collections.abc import Iterator
from dataclasses import replace

from ..exact.sampling import degree_in_time, varies
from ..kernel.coefficients import Coefficient
from ..kernel.forms import coefficients_of
from ..kernel.statement import ClaimName, Proof
from .frame import Frame
from .sums.formulation import Degrees, Sought, Task, Tools
from .templates import bound_templates, factor_templates, given_template

_MOST_IN_PARAMETERS = (0, 6, 4, 3, 2, 2)  # the highest degree tried, by the number of parameters


def claims_of(goal: Proof) -> tuple[ClaimName, ...]:
    sides: list[tuple[ClaimName, Coefficient | None]] = [("floor", goal.floor), ("ceiling", goal.ceiling)]
    sides += [("outset", None if goal.lag is None else goal.ceiling)]
    return ("decrease", *(name for name, side in sides if side is not None))


def searched_tasks(frame: Frame, goal: Proof, sought: Sought = None) -> list[Task]:
    """For a statement without an energy, the cheapest first."""
    system, moment = frame.system, frame.moment
    bounded = [*moment.now.scalar(goal.measure).queries, *moment.now.scalar(goal.summand).queries]
    timed = frame.varies or goal.level == system.neutral or varies(goal.measure)
    templates = list(bound_templates(frame, bounded))
    if not timed and not bounded[1:] and not goal.summand:
        classic = templates[:1] if not system.is_flow and len(system.update) > 1 else []  # f at x, and no gradient
        templates = [*classic, *factor_templates(frame)]
    in_time = _degrees_in_time(frame, goal) if timed else [Degrees()]
    highest = _MOST_IN_PARAMETERS[len(system.parameters)]
    ranked = []
    for j, template in enumerate(templates):
        own = replace(goal, energy=template.terms[0]) if template.given else goal
        for i, degrees in enumerate(in_time):
            for n in range(1, highest + 1) if highest else [0]:
                # A factor leaves the energy free to vanish at an open end, and so its floor too.
                common = n if goal.ceiling is None or template.given else n // 3
                chosen = degrees._replace(parameters=n, common=common, weights=int(n > 0))
                for tools in _tools(frame):
                    ranked.append((n + i + 1.5 * j, Task(own, template, chosen, claims_of(goal), sought, tools)))
    return [task for _, task in sorted(ranked, key=lambda pair: pair[0])]


def _tools(frame: Frame) -> list[Tools]:
    """Without symbols a sought constant must be the best one. With them, a small program is what counts."""
    return ["lean", "essential"] if frame.system.parameters else ["essential"]


def _degrees_in_time(frame: Frame, goal: Proof) -> list[Degrees]:
    least = max([0, *(degree_in_time(c) for c in goal.measure.coefficients())])
    least = max([least, *(degree_in_time(c) for c in goal.summand.coefficients())])
    if goal.level != frame.system.neutral:
        return [Degrees(least + n, n) for n in range(4 if frame.varies else 1)]
    # A gain that grows like tⁿ needs an energy of a higher degree, however weak the bound is.
    if (gain := max(map(degree_in_time, coefficients_of(list(frame.system.update.values()))), default=0)) > 0:
        least = max(least, gain + len(frame.system.update))
    singular = [Degrees(least + 4, 3)] * (frame.varies and frame.system.is_flow and not frame.system.t0)
    return [Degrees(least), Degrees(least + 1), *[Degrees(least + 2, 1)] * frame.varies, *singular]


def given_tasks(frame: Frame, goal: Proof, claim: ClaimName, sought: Sought = None) -> Iterator[Task]:
    """For one claim about the energy of the goal, which then stands alone."""
    template, count = given_template(frame, goal.energy), len(frame.system.parameters)
    scalars = (goal.energy, goal.measure, goal.summand)
    timed = claim != "ceiling" and (frame.varies or any(map(varies, scalars)))
    claims: tuple[ClaimName, ...] = (claim, "outset") if claim == "ceiling" and goal.lag is not None else (claim,)
    highest = _MOST_IN_PARAMETERS[count]
    plain = [Degrees(parameters=n, weights=n) for n in range(highest + 1 if count else 1 + timed)]
    rational = [Degrees(int(timed and not sought), 0, n, n, 0) for n in range(1, highest + 1 if count else 3 * timed)]
    for degrees in sorted(
        [*plain, *rational], key=lambda degrees: degrees.parameters + degrees.common * (9 if sought else 0.5)
    ):
        yield from (Task(goal, template, degrees, claims, sought, tools) for tools in _tools(frame))
