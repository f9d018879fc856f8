"""From a proof that holds to one that can be read: few inequalities, familiar ones, short numbers, whole squares."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from ..exact.squares import completed_squares, length, shortest_squares
from ..kernel.coefficients import ONE, Ratio, parts
from ..kernel.forms import START, Scalar, atom, weighted_sum
from ..kernel.statement import ClaimName, Proof, Squares
from ..translation.members import measured
from .frame import Frame
from .plans import claims_of, given_tasks, searched_tasks
from .spaces import granted_label
from .statements import MOST_WORK, Found, is_valid
from .sums.formulation import Task, Tools
from .sums.solving import Solver

_WORTH = 1.02  # what a constant may grow by for the sake of a shorter proof
_MOST_TERMS = 12  # of an energy that a textbook might hold
_EFFORT = 8  # tasks, for a claim that is not needed


def readable(found: Found) -> Proof:
    """A proof of the same statement. If that has a factor but no constant yet, it gets the least one."""
    frame, proof = found.frame, found.proof
    wants_constant = proof.ceiling is None and proof.level != frame.system.neutral and frame.system.start is not None
    initial = measured(frame.facts, atom(START))
    with np.errstate(all="ignore"):
        if found.task is None:
            for claim in claims_of(proof):
                proof = _shortest(frame, given_tasks(frame, proof, claim)) or proof
        else:
            tasks = _no_richer(frame, found.task, replace(proof, uses={}, squares={}))
            better = None
            if wants_constant and not frame.system.parameters:
                better = _shortest(frame, (_with_ceiling(task, initial) for task in _and_richer(frame, tasks)))
            proof = better or _shortest(frame, iter(tasks)) or proof
            if proof.ceiling is None and proof.level != frame.system.neutral:
                proof = _with_best_floor(frame, proof)
            proof = _valid(frame, replace(proof, energy=_collected(frame, proof.energy))) or proof
        if wants_constant and proof.ceiling is None:
            tasks_of_start = given_tasks(frame, replace(proof, ceiling=ONE, initial=initial), "ceiling", "ceiling")
            proof = _shortest(frame, islice(tasks_of_start, _EFFORT)) or proof
    for claim in claims_of(proof):
        proof = _valid(frame, _with_plain_remainder(frame, proof, claim)) or proof
        for use in list(proof.uses.get(claim, ())):  # rounding can leave room for one more to go
            fewer = [other for other in proof.uses[claim] if other is not use]
            proof = _valid(frame, replace(proof, uses={**proof.uses, claim: fewer})) or proof
    return proof


def _with_best_floor(frame: Frame, proof: Proof) -> Proof:
    """Scaled so that the floor is 1 or, where it depends on parameters, so that V has no common factor."""
    tasks = given_tasks(frame, replace(proof, floor=ONE), "floor", "floor")
    proof = _shortest(frame, islice(tasks, _EFFORT)) or proof
    assert proof.floor is not None
    first = next((c for c, _ in proof.energy.gaps), proof.floor)
    scale = 1 / (abs(parts(first)[0].coeffs()[-1]) if isinstance(proof.floor, Ratio) else proof.floor)
    uses = {claim: [use._replace(weight=scale * use.weight) for use in own] for claim, own in proof.uses.items()}
    squares = {claim: [b._replace(weight=scale * b.weight) for b in own] for claim, own in proof.squares.items()}
    energy = weighted_sum([(scale, proof.energy)])
    return replace(proof, energy=energy, floor=scale * proof.floor, uses=uses, squares=squares)


def _valid(frame: Frame, proof: Proof) -> Proof | None:
    return proof if is_valid(frame, proof) else None


def _no_richer(frame: Frame, used: Task, goal: Proof) -> list[Task]:
    """The task that found the proof, after those that would give a simpler energy."""
    if used.claims == ("decrease", "floor") and goal.level != frame.system.neutral:
        goal = replace(goal, floor=ONE)

    def is_simpler(task: Task) -> bool:
        mine, theirs = ((len(each.template.terms), *each.degrees) for each in (task, used))
        return mine != theirs and all(a <= b for a, b in zip(mine, theirs, strict=True))

    own = replace(used, goal=goal, sought=None)
    return [*filter(is_simpler, searched_tasks(frame, goal)), own]


def _and_richer(frame: Frame, tasks: list[Task]) -> list[Task]:
    """A richer energy may have a smaller constant."""
    used = tasks[-1]
    richer = (task for task in searched_tasks(frame, used.goal) if task.degrees == used.degrees)
    sizes = range(len(used.template.terms) + 1, _MOST_TERMS + 1)
    return tasks if used.template.given else [*tasks, *(task for task in richer if len(task.template.terms) in sizes)]


def _with_ceiling(task: Task, initial: Scalar) -> Task:
    goal = replace(task.goal, ceiling=ONE, initial=initial)
    return replace(task, goal=goal, claims=claims_of(goal), sought="ceiling")


def _shortest(frame: Frame, tasks: Iterator[Task]) -> Proof | None:
    """For the first task with a proof, or that with the best constant: familiar inequalities, or fewer others."""
    solvers: list[Solver] = []
    work = 0.0
    for task in tasks:
        if work > MOST_WORK or (solvers and (task.sought is None or frame.system.parameters)):
            break
        choices: list[Tools] = [task.tools, "familiar"] if task.tools == "essential" else [task.tools]
        if frame.facts.familiar == frame.facts.essential or len(task.template.terms) > _MOST_TERMS:
            choices = choices[:1]
        tried = [Solver(frame, replace(task, tools=tools)) for tools in choices]
        solvers += [solver for solver in tried if solver.found]
        work += tried[0].size
    least = min((solver.estimate for solver in solvers), default=0.0)
    proofs = [
        proof for s in solvers if s.estimate <= least + abs(least) * (_WORTH - 1) and (proof := _pruned(frame, s))
    ]
    return min(proofs, key=lambda proof: _cost(frame, proof), default=None)


def _pruned(frame: Frame, solver: Solver) -> Proof | None:
    for point in solver.settled(sharp=False):
        if is_valid(frame, solver.proof(point)):
            point = solver.pruned(point, lambda proof: is_valid(frame, proof))
            return _valid(frame, solver.proof(point, readable=True)) or solver.proof(point)
    return None


def _cost(frame: Frame, proof: Proof) -> float:
    granted, familiar = granted_label(frame), frame.facts.familiar
    uses = (use for listed in proof.uses.values() for use in listed if use.inequality != granted)
    terms = len(proof.energy.products) + len(proof.energy.gaps)
    return sum(1 if use.inequality in familiar else 1.2 for use in uses) + terms / 100


def _collected(frame: Frame, energy: Scalar) -> Scalar:
    """With its squares completed, where that is shorter."""
    squares = completed_squares(energy, frame.system)
    whole = Scalar(tuple((c, v, v) for c, v in squares or ()), energy.gaps)
    return whole if squares is not None and length(whole) <= length(energy) else energy


def _with_plain_remainder(frame: Frame, proof: Proof, claim: ClaimName) -> Proof:
    """The kernel sees to a constant remainder by itself. Another one is written as whole squares if it can be."""
    moment, listed = frame.moment, proof.squares.get(claim, ())
    rest = weighted_sum((1, moment.expand_squares(*block)) for block in listed)
    uses = proof.uses.get(claim, ())
    plain: Sequence[Squares] = ()
    if any(isinstance(c, Ratio) for c in rest.expand()[0].values()):
        plain = [Squares(c, [v]) for c, v in shortest_squares(rest, frame.system) or ()]
    granted = granted_label(frame)
    uses = [use for use in uses if use.inequality != granted or isinstance(use.weight, Ratio)]
    return replace(proof, uses={**proof.uses, claim: uses}, squares={**proof.squares, claim: plain})
