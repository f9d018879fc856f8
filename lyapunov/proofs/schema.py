"""Version 1 of the proof format. Its keys and sentences are fixed: saved files must keep opening."""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import sympy

from ..classes import BUILT_IN, FunctionClass
from . import notation
from .forms import STAR, Formula, Vector, atom, grad_name
from .members import MAX_INEQUALITIES, read_inequalities
from .numbers import written
from .reading import MAX_POINTS, MAX_STATE, MAX_TERMS, exact
from .statement import START, Measure, Proof, System, Use
from .verifier import InvalidProof, require_explicit
from .writing import expression, to_rational, word_for

MAX_ADDED_POINTS = 40
MAX_USES = 2000

_NOTATION = [
    "f is differentiable with a minimiser x_star; grad(y) is its gradient at y, and gap(y) is f(y) - f(x_star).",
    "A step of a method replaces each entry of the state at once: entry <- its new value.",
    "The class is the functions for which the terms of each inequality sum to at least 0, at all points p and q.",
    "The terms of the energy sum to V. Each claim, less the weighted inequalities, is a sum of squares and gaps.",
    "An inequality with q = null is its limit as q tends to p along the flow.",
    "For a flow the gradient is continuous, and locally Lipschitz if the energy holds a gradient.",
]
_MEASURES: dict[Measure, str] = {"distance": "norm({} - x_star)**2", "gap": "gap({})"}
_ALONG_FLOW = "V' <= -rate*V"


def _statements(system: System, measure: Measure) -> dict[str, tuple[str, str]]:
    """The sentence of each claim, and the name of its number."""
    now, at_start = (_MEASURES[measure].format(name) for name in (system.x, START))
    return {
        "decrease": (_ALONG_FLOW, "rate") if system.is_flow else ("V after a step <= factor*V", "factor"),
        "floor": (f"floor*{now} <= V", "floor"),
        "ceiling": (f"V at rest <= ceiling*{at_start}", "ceiling"),
    }


def encode(system: System, function_class: FunctionClass, proof: Proof) -> dict[str, Any]:
    def points(positions: Mapping[str, Vector]) -> list[str]:
        return notation.write_definitions(notation.worth_naming(positions))

    def formula(value: Formula) -> dict[str, list[str]]:
        return {"terms": notation.write_scalar(value.scalar), "points": points(value.points)}

    built_in = function_class.is_built_in
    constants = {name: value for name, value in function_class.constants.items() if built_in and value is not None}
    numbers = {"decrease": abs(proof.level), "floor": proof.floor, "ceiling": proof.ceiling}
    return {
        "notation": _NOTATION,
        "flow" if system.is_flow else "method": {
            "update": notation.write_definitions(system.update, notation.update_sign(system.is_flow)),
            "points": points(system.points),
            "at rest": system.rest and notation.write_definitions(system.rest),
        },
        "class": {
            "name": type(function_class).__name__ if built_in else None,
            "constants": {name: "inf" if c == sympy.oo else written(exact(c)) for name, c in constants.items()},
            "inequalities": {label: formula(value) for label, value in read_inequalities(function_class).items()},
        },
        "energy": formula(proof.energy),
        "points": points(proof.points),
        "claims": {
            claim: {
                "statement": sentence,
                name: written(value),
                "uses": [{**use._asdict(), "weight": written(use.weight)} for use in proof.uses[claim]],
            }
            for claim, (sentence, name) in _statements(system, proof.measure).items()
            if (value := numbers[claim]) is not None
        },
    }


def decode(content: dict[str, Any]) -> tuple[System, FunctionClass, Proof]:
    kind = "flow" if "flow" in content else "method"
    _fields(content, "the file", "notation", kind, "class", "energy", "points", "claims")
    if content["notation"] != _NOTATION:
        raise InvalidProof("the notes on notation have been changed")
    system = _system(content[kind], kind == "flow")
    claims = content["claims"]
    has_ceiling = isinstance(claims, dict) and "ceiling" in claims
    _fields(claims, "claims", "decrease", "floor", *["ceiling"] * has_ceiling)
    measure: Measure = (
        "gap" if isinstance(claims["floor"], dict) and "gap(" in str(claims["floor"].get("statement")) else "distance"
    )
    numbers, uses = {}, {}
    for claim, entry in claims.items():
        sentence, name = _statements(system, measure)[claim]
        if _fields(entry, f"the {claim} claim", "statement", name, "uses")["statement"] != sentence:
            raise InvalidProof(f"the statement of the {claim} claim must be {sentence!r}")
        numbers[claim] = notation.read_number(entry[name])
        uses[claim] = tuple(map(_use, _list(entry["uses"], MAX_USES, "uses")))
    variables = [*system.update, START]
    added = notation.read_definitions(_list(content["points"], MAX_ADDED_POINTS, "points"))
    if clash := added.keys() & variables:
        raise InvalidProof(f"{clash.pop()} is a variable, and cannot be defined as a point")
    points = {name: atom(name) for name in variables if name not in system.points} | added
    level = -numbers["decrease"] if system.is_flow else numbers["decrease"]
    energy = _formula(content["energy"], system.update, "the energy")
    proof = Proof(energy, measure, level, numbers["floor"], numbers.get("ceiling"), points, uses)
    return system, _class(content["class"]), proof


def _fields(entry: Any, what: str, *keys: str) -> dict[str, Any]:
    if not isinstance(entry, dict) or entry.keys() != set(keys):
        raise InvalidProof(f"{what} must have exactly the fields {', '.join(keys) or 'none'}")
    return entry


def _list(entry: Any, most: int, what: str) -> list[Any]:
    if not isinstance(entry, list) or len(entry) > most:
        raise InvalidProof(f"{what} must be a list of at most {most} entries")
    return entry


def _use(entry: Any) -> Use:
    weight, label, p, q = map(_fields(entry, "a use", *Use._fields).get, Use._fields)
    if not isinstance(label, str):
        raise InvalidProof("a use must name its inequality")
    return Use(notation.read_number(weight), label, notation.read_name(p), None if q is None else notation.read_name(q))


def _points(
    lines: Any, variables: Collection[str], vectors: Iterable[Vector], gaps: Collection[str] = ()
) -> dict[str, Vector]:
    """The listed points, after those variables at which a gradient or a gap is taken."""
    listed = notation.read_definitions(_list(lines, 2 * MAX_POINTS, "points"))
    if stray := [name for name in listed if not re.fullmatch("[yz][0-9]+", name)]:
        raise InvalidProof(f"a point must be called y1, y2, ... or z1, z2, ..., not {stray[0]}")
    atoms = {name for vector in (*vectors, *listed.values()) for name in vector}
    atoms |= {grad_name(name) for name in gaps if name != STAR}
    points = {name: atom(name) for name in variables if grad_name(name) in atoms} | listed
    if unknown := atoms - {*variables, STAR, *map(grad_name, points)}:
        raise InvalidProof(f"{min(unknown)} is not defined")
    return points


def _formula(entry: Any, variables: Collection[str], what: str) -> Formula:
    scalar = notation.read_scalar(_list(_fields(entry, what, "terms", "points")["terms"], MAX_TERMS, "terms"))
    points = _points(entry["points"], variables, scalar.vectors.values(), [point for _, point in scalar.gaps])
    if len(points) > MAX_POINTS:
        raise InvalidProof(f"{what} has more than {MAX_POINTS} points")
    require_explicit(points, variables)
    return Formula(scalar, points)


def _system(entry: Any, is_flow: bool) -> System:
    _fields(entry, "the system", "update", "points", "at rest")
    update = notation.read_definitions(_list(entry["update"], MAX_STATE, "update"), notation.update_sign(is_flow))
    rest = (
        None if entry["at rest"] is None else notation.read_definitions(_list(entry["at rest"], MAX_STATE, "at rest"))
    )
    names = list(update)
    points = _points(entry["points"], [*names, START], [*update.values(), *(rest or {}).values()])
    if is_flow:
        speed = {name: c for name, c in update.get("x", {}).items() if name != grad_name("x")}
        sound = names == ["x"] or (names in (["x", "v"], ["x", "w"]) and speed == atom(names[1]))
    else:
        sound = names[:1] == ["x[k]"] and all(name.endswith("]") for name in names)
    if not sound or list(rest or names) != names or any(START in after or STAR in after for after in update.values()):
        raise InvalidProof(f"the state {', '.join(names)} with these equations is not that of a method or a flow")
    return System(is_flow, update, points, rest)


def _class(entry: Any) -> FunctionClass:
    name, constants, listed = (
        _fields(entry, "class", "name", "constants", "inequalities")["name"],
        entry["constants"],
        entry["inequalities"],
    )
    if not isinstance(constants, dict) or not isinstance(listed, dict) or len(listed) > MAX_INEQUALITIES:
        raise InvalidProof(f"a class has named constants and at most {MAX_INEQUALITIES} named inequalities")
    formulas = {label: _formula(value, ("p", "q"), "an inequality") for label, value in listed.items()}
    if name is None:
        _fields(constants, "the constants of a class without a name")
        variables = {point: word_for(point) for point in ("p", "q")}
        return FunctionClass({label: expression(formula, variables) for label, formula in formulas.items()})
    if not isinstance(name, str) or name not in BUILT_IN:
        raise InvalidProof(f"there is no class {repr(name)[:80]}")
    values = {key: math.inf if c == "inf" else to_rational(notation.read_number(c)) for key, c in constants.items()}
    try:
        function_class = BUILT_IN[name](**values)
    except TypeError as error:
        raise InvalidProof(f"these are not the constants of {name}: {error}") from None
    rebuilt = read_inequalities(function_class)
    for label, formula in formulas.items():
        if (
            label not in rebuilt
            or notation.worth_naming(formula.points)
            or rebuilt[label].scalar.expand() != formula.scalar.expand()
        ):
            raise InvalidProof(f"the inequality {label!r} is not the one that {function_class!r} has")
    return function_class
