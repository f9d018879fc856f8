"""Proving one fixed statement, with the user's energy or with one that is searched for."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from flint import fmpq

from ..exact.sampling import Values, at, constant, proof_at, spread_values
from ..kernel.forms import Scalar
from ..kernel.statement import ClaimName, InvalidProof, Proof
from ..kernel.verifier import verify
from .frame import Frame
from .plans import claims_of, given_tasks, searched_tasks
from .sums.formulation import Formulation, Sought, Task, TooLarge, Tools
from .sums.presolve import presolved
from .sums.solving import Solver
from .vertices import vertex_proofs

MOST_WORK = 25_000  # cells of the programs that are tried for one statement, which take some ten seconds
_SLOW = 500  # cells of a program after which a proof as by hand is quicker to look for
_CORNERS = 8
_WORTHWHILE = 3e-4  # relative: what a richer energy has to gain on a constant


class Found(NamedTuple):
    """A proof that the kernel has accepted, and how it was found."""

    proof: Proof
    frame: Frame
    task: Task | None  # None if the energy is the user's


def is_valid(frame: Frame, proof: Proof) -> bool:
    try:
        verify(frame.system, frame.facts.inequalities, proof)
    except InvalidProof:
        return False
    return True


def alone(proof: Proof, claims: Sequence[ClaimName]) -> Proof:
    """Without the sides that are not yet proved."""
    floor, ceiling = (
        side if name in claims else None for name, side in (("floor", proof.floor), ("ceiling", proof.ceiling))
    )
    return replace(proof, floor=floor, ceiling=ceiling)


def _first_proof(frame: Frame, solver: Solver) -> Proof | None:
    proofs = (solver.proof(point) for point in solver.settled())
    return next((proof for proof in proofs if is_valid(frame, proof)), None)


def _solvers(frame: Frame, tasks: Iterable[Task]) -> Iterator[Solver]:
    """One for each task, until the work allowed is spent."""
    work = 0.0
    for task in tasks:
        yield (solver := Solver(frame, task))
        if (work := work + solver.size) > MOST_WORK:
            break


def with_searched_energy(frame: Frame, goal: Proof, sought: Sought = None) -> Found | None:
    tasks = searched_tasks(frame, goal, sought)
    if frame.typical:
        tasks = _promising(frame, goal, tasks, sought)
    for first in _solvers(frame, tasks):
        task = first.task
        if not first.found:
            if task is tasks[0] and is_hopeless(frame, goal, sought):
                return None
            continue
        solvers = [first]
        if sought and not frame.system.parameters and task is not tasks[-1]:
            richest = Solver(frame, _richest(t for t in tasks if t.degrees.time_bottom <= task.degrees.time_bottom))
            if richest.found and richest.estimate < first.estimate * (1 - _WORTHWHILE):
                solvers.insert(0, richest)
        for solver in solvers:
            if proof := _first_proof(frame, solver):
                return Found(proof, frame, solver.task)
    return None


def _promising(frame: Frame, goal: Proof, tasks: list[Task], sought: Sought) -> list[Task]:
    """Those whose kind of energy and of inequalities will do at one value of the parameters, which is quick to see."""
    ends = (values for values in spread_values(frame.system.parameters, _CORNERS) if _is_at_an_end(frame, values))
    if any(is_hopeless(frame.at(values), proof_at(goal, values), sought) for values in ends):
        return []
    frame, goal = frame.at(frame.typical), proof_at(goal, frame.typical)
    pointwise = {(len(task.template.terms), task.degrees[:2]): task for task in searched_tasks(frame, goal, sought)}

    @cache
    def will_do(size: int, in_time: tuple[int, int], tools: Tools) -> bool:
        task = pointwise.get((size, in_time))
        return task is not None and bool(Solver(frame, replace(task, tools=tools)).found)

    return [task for task in tasks if will_do(len(task.template.terms), task.degrees[:2], task.tools)]


def _is_at_an_end(frame: Frame, values: Values) -> bool:
    spans = enumerate(frame.system.parameters)
    return any(values[index] == at(end, values) for index, span in spans for end in span.closed_ends)


def _richest(tasks: Iterable[Task]) -> Task:
    return max(tasks, key=lambda task: (len(task.template.terms), task.degrees.time))


def estimated_constant(frame: Frame, goal: Proof, energy: Scalar | None) -> float:
    """The least constant of a bound, unproved, and infinite if there seems to be none."""
    if energy is not None:
        found = with_given_energy(frame, replace(goal, energy=energy), "ceiling")
        return (
            math.inf if found is None else float(constant((found.proof.ceiling or fmpq(1)) / (found.proof.floor or 1)))
        )
    tasks = searched_tasks(frame, goal, "ceiling")
    plain = _richest(task for task in tasks if not task.degrees.time_bottom)
    solvers = (Solver(frame, task) for task in [plain, *[_richest(tasks)] * frame.varies])
    return next((solver.estimate for solver in solvers if solver.found), math.inf)


def is_hopeless(frame: Frame, goal: Proof, sought: Sought = None) -> bool:
    """Whether the signs of diagonal entries alone rule out even the richest family, at typical parameters."""
    if frame.typical:
        frame, goal = frame.at(frame.typical), proof_at(goal, frame.typical)
    try:
        return presolved(Formulation(frame, _richest(searched_tasks(frame, goal, sought))).program) is None
    except TooLarge:
        return False


def with_claim(frame: Frame, proof: Proof, claim: ClaimName, sought: Sought = None) -> Proof | None:
    """The proof with an argument for one more claim about its energy. Its other claims must be proved already."""
    has_vertices = bool(frame.system.parameters) and proof.lag is None
    vertices = vertex_proofs(frame, proof, claim, sought) if has_vertices else iter(())
    by_hand = (each for each in vertices if is_valid(frame, each))
    for solver in _solvers(frame, given_tasks(frame, proof, claim, sought)):
        if found := _first_proof(frame, solver) or (next(by_hand, None) if solver.size > _SLOW else None):
            return found
    return next(by_hand, None)


def with_given_energy(frame: Frame, goal: Proof, sought: Sought = None) -> Found | None:
    """A given energy has a scale of its own, so its floor is always sought, and its ceiling follows from that."""
    proof = with_claim(frame, alone(goal, ()), "decrease")
    if proof is not None and goal.floor is not None:
        proof = with_claim(frame, replace(proof, floor=goal.floor), "floor", None if goal.summand else "floor")
    if proof is not None and "ceiling" in claims_of(goal):
        assert goal.ceiling is not None and goal.floor is not None and proof.floor is not None
        scale = proof.floor / goal.floor
        proof = with_claim(frame, replace(proof, ceiling=goal.ceiling * scale), "ceiling", sought)
    return None if proof is None else Found(proof, frame, None)
