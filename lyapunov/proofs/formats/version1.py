"""Reading version 1 of the proof format. Its keys and sentences are fixed: saved files must keep opening."""

import re
from dataclasses import replace

from ..exact.decimals import UP, rounded
from ..exact.sampling import constant
from ..kernel.coefficients import ONE, Coefficient
from ..kernel.forms import STAR, START, P, Q, Query, Scalar, Variable, atom
from ..kernel.statement import ClaimName, InvalidProof, Proof, System, Use
from ..translation.from_sympy import MAX_POINTS, ORACLE
from ..translation.parameters import NO_PARAMETERS
from .limits import MAX_USES
from .names import spell
from .notation import Scope, entries, fields, read_number, split_definitions
from .sections import Saved, read_class, read_formula, read_system, state_lines

MAX_ADDED_POINTS = 40

_NOTATION = [
    "f is differentiable with a minimiser x_star; grad(y) is its gradient at y, and gap(y) is f(y) - f(x_star).",
    "A step of a method replaces each entry of the state at once: entry <- its new value.",
    "The class is the functions for which the terms of each inequality sum to at least 0, at all points p and q.",
    "The terms of the energy sum to V. Each claim, less the weighted inequalities, is a sum of squares and gaps.",
    "An inequality with q = null is its limit as q tends to p along the flow.",
    "For a flow the gradient is continuous, and locally Lipschitz if the energy holds a gradient.",
]


def decode(content: dict[str, object]) -> Saved:
    kind = "flow" if "flow" in content else "method"
    fields(content, "the file", "notation", kind, "class", "energy", "points", "claims")
    if content["notation"] != _NOTATION:
        raise InvalidProof("the notes on notation have been changed")
    system, scope = _system(content[kind], kind == "flow")
    scope = scope.with_points(split_definitions(entries(content["points"], MAX_ADDED_POINTS, "points")))
    scope.require_explicit(() if system.is_flow else system.queries)
    energy = read_formula(content["energy"], Scope(system.update, {}, ""), "the energy")
    proof = _proof(content["claims"], system, energy, scope)
    function_class = read_class(content["class"], Scope((P, Q), {}, ""), read_number, NO_PARAMETERS, proof)
    return Saved(system, function_class, NO_PARAMETERS, proof)


def with_its_constant(saved: Saved) -> Saved:
    """The constant of a version 1 proof has three digits. A higher ceiling only adds a square or a gap."""
    proof = saved.proof
    if proof.ceiling is None or proof.floor is None:
        return saved
    return saved._replace(
        proof=replace(proof, ceiling=rounded(constant(proof.ceiling / proof.floor), 3, UP) * proof.floor)
    )


def _system(entry: object, is_flow: bool) -> tuple[System, Scope]:
    found = fields(entry, "the system", "update", "points", "at rest")
    lines = state_lines(found["update"], is_flow)
    points = split_definitions(entries(found["points"], 2 * MAX_POINTS, "points"))
    if stray := [name for name in map(spell, points) if not re.fullmatch("[yz][0-9]+", name)]:
        raise InvalidProof(f"a point must be called y1, y2, ... or z1, z2, ..., not {stray[0]}")
    scope = Scope([*lines, START], {}, "").with_points(points)
    system = read_system(is_flow, lines, found["at rest"], scope)
    if any(START in after for after in system.update.values()):
        raise InvalidProof("in version 1 the update of a method or a flow cannot use x0")
    return system, scope


def _proof(entry: object, system: System, energy: Scalar, scope: Scope) -> Proof:
    names: list[ClaimName] = ["decrease", "floor"]
    if isinstance(entry, dict) and "ceiling" in entry:
        names.append("ceiling")
    claims = fields(entry, "claims", *names)
    of_gap = isinstance(claims["floor"], dict) and "gap(" in str(claims["floor"].get("statement"))
    measure = "gap({})" if of_gap else "norm({} - x_star)**2"
    statements = {
        "decrease": ("V' <= -rate*V", "rate") if system.is_flow else ("V after a step <= factor*V", "factor"),
        "floor": (f"floor*{measure.format(spell(system.x))} <= V", "floor"),
        "ceiling": (f"V at rest <= ceiling*{measure.format('x0')}", "ceiling"),
    }
    numbers: dict[str, Coefficient] = {}
    uses = {}
    for name in names:
        sentence, number = statements[name]
        claim = fields(claims[name], f"the {name} claim", "statement", number, "uses")
        if claim["statement"] != sentence:
            raise InvalidProof(f"the statement of the {name} claim must be {sentence!r}")
        numbers[name] = read_number(claim[number])
        uses[name] = [_use(use, scope) for use in entries(claim["uses"], MAX_USES, "uses")]
    level = -numbers["decrease"] if system.is_flow else numbers["decrease"]
    if constant(level) >= system.neutral:
        raise InvalidProof("the factor is not below 1, so nothing contracts")
    now, first = _measured(system.x, of_gap), _measured(START, of_gap) if "ceiling" in numbers else Scalar()
    return Proof(energy, level, Scalar(), numbers["floor"], now, numbers.get("ceiling"), first, uses)


def _measured(point: Variable, of_gap: bool) -> Scalar:
    if of_gap:
        return Scalar(gaps=((ONE, Query(ORACLE, atom(point))),))
    error = atom(point) | {STAR: -ONE}
    return Scalar(((ONE, error, error),))


def _use(entry: object, scope: Scope) -> Use:
    use = fields(entry, "a use", *Use._fields)
    if not isinstance(use["inequality"], str):
        raise InvalidProof("a use must name its inequality")
    q = None if use["q"] is None else scope.position(use["q"])
    return Use(read_number(use["weight"]), use["inequality"], scope.position(use["p"]), q)
