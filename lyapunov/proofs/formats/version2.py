"""Version 2 of the proof format, as docs/proof-format.md specifies it. Its keys and sentences are fixed."""

import re
from dataclasses import replace
from functools import partial
from itertools import count

import sympy

from ..exact.decimals import written
from ..kernel.coefficients import MAX_PARAMETERS, TIME
from ..kernel.domain import Range
from ..kernel.forms import STAR, START, P, Q, Scalar
from ..kernel.statement import ClaimName, InvalidProof, Proof, Squares, System, Use
from ..translation.from_sympy import ORACLE
from ..translation.members import read_inequalities
from ..translation.parameters import Parameters
from .limits import MAX_MATRIX, MAX_NAMED_POINTS, MAX_SQUARES, MAX_USES
from .names import Lines, Number, spell, unknown_words, update_sign, write_coefficient
from .notation import WORD, Scope, entries, fields, match, read_coefficient, read_number, split_definitions
from .sections import Saved, read_class, read_system, state_lines

_NOTATION = [
    "f is differentiable with a minimiser x_star; grad_f(y) is its gradient at y, and gap_f(y) is f(y) - f(x_star).",
    "A step of a method replaces each entry of the state at once: entry <- its new value. k counts from 0.",
    "A list of terms stands for their sum. Each inequality of the class is at least 0, at all points p and q.",
    "Each claim, less its weighted inequalities and squares, is a sum of squares and gaps with constant coefficients.",
    "With q = null an inequality is the limit of I(p(t), p(t + e))/e**2. turn_f(y) is the derivative of grad_f(y).",
    "For a flow the gradient is continuous, and locally Lipschitz if a claim holds its derivative.",
]
_SUFFIX = f"_{ORACLE}"
_SCALARS = "summand", "measure", "initial"


def _claims(is_flow: bool, has_lag: bool) -> dict[ClaimName, tuple[str, list[str]]]:
    """The sentence of each claim, and the fields that it speaks of."""
    if is_flow:
        decrease, trailing = "V' <= -rate*V - summand", "W' <= lag*W - (rate + lag)*V"
    else:
        decrease, trailing = "V after a step <= factor*V - summand", "W after a step <= lag*W + (factor - lag)*V"
    floor = f"{trailing}, where W = floor*measure" if has_lag else "floor*measure <= V"
    return {
        "decrease": (decrease, ["rate" if is_flow else "factor", "summand"]),
        "floor": (floor, ["floor", "measure", *["lag"] * has_lag]),
        "ceiling": ("V at the start <= ceiling*initial", ["ceiling", "initial"]),
        "outset": ("W at the start <= ceiling*initial", []),
    }


def _claim_names(*, floor: bool, ceiling: bool, lag: bool) -> list[ClaimName]:
    made: dict[ClaimName, bool] = {"decrease": True, "floor": floor, "ceiling": ceiling, "outset": ceiling and lag}
    return [name for name, is_made in made.items() if is_made]


def encode(saved: Saved) -> dict[str, object]:
    system, proof = saved.system, saved.proof
    words = _parameter_words(system)
    number = partial(write_coefficient, words=unknown_words(system, words))
    lines = Lines(number, system)
    equations = {
        "update": lines.definitions(system.update, update_sign(system.is_flow)),
        "start": system.start and lines.definitions(system.start),
    }
    energy = lines.scalar(proof.energy)
    numbers = {
        "rate": -proof.level,
        "factor": proof.level,
        "floor": proof.floor,
        "ceiling": proof.ceiling,
        "lag": proof.lag,
    }
    values: dict[str, object] = {key: number(c) for key, c in numbers.items() if c is not None}
    values |= {key: lines.scalar(getattr(proof, key)) for key in _SCALARS}
    has_lag = "floor" in values and "lag" in values
    claims = {}
    for name in _claim_names(floor="floor" in values, ceiling="ceiling" in values, lag=has_lag):
        sentence, keys = _claims(system.is_flow, has_lag)[name]
        claims[name] = {
            "statement": sentence,
            **{key: values[key] for key in keys},
            "uses": [_write_use(use, lines) for use in proof.uses.get(name, ())],
            "squares": [_write_squares(block, lines) for block in proof.squares.get(name, ())],
        }
    return {
        "notation": _NOTATION,
        "for all": [_write_range(word, span, number) for word, span in zip(words, system.parameters, strict=True)],
        "oracles": {ORACLE: _write_class(saved, number)},
        **({"flow": {**equations, "t0": number(system.t0)}} if system.is_flow else {"method": equations}),
        "points": lines.points(),
        "energy": energy,
        "claims": claims,
    }


def _parameter_words(system: System) -> list[str]:
    """A symbol can have any name, which a file cannot."""
    names = [span.name for span in system.parameters]
    spare = (word for i in count(1) if (word := f"a{i}") not in names)
    return [name if re.fullmatch(WORD, name) else next(spare) for name in names]


def _write_range(word: str, span: Range, number: Number) -> str:
    high = "inf" if span.high is None else number(span.high)
    return f"{number(span.low)} <{'=' * span.has_low} {word} <{'=' * span.has_high} {high}"


def _write_class(saved: Saved, number: Number) -> dict[str, object]:
    members, built_in = saved.function_class, saved.function_class.is_built_in
    constants = {
        name: "inf" if c == sympy.oo else number(saved.parameters.number(c, "the class"))
        for name, c in members.constants.items()
        if built_in and c is not None
    }
    inequalities = {}
    for label, scalar in read_inequalities(members, saved.parameters).items():
        if label in saved.used or not built_in:
            lines = Lines(number)
            inequalities[label] = {"terms": lines.scalar(scalar), "points": lines.points()}
    return {"name": type(members).__name__ if built_in else None, "constants": constants, "inequalities": inequalities}


def _write_use(use: Use, lines: Lines) -> dict[str, object]:
    p, q = (None if position is None else spell(lines.names.of(position)) for position in (use.p, use.q))
    return {"weight": lines.number(use.weight), "oracle": ORACLE, "inequality": use.inequality, "p": p, "q": q}


def _write_squares(block: Squares, lines: Lines) -> dict[str, object]:
    return {
        "weight": lines.number(block.weight),
        "vectors": [lines.vector(vector) for vector in block.vectors],
        "matrix": [" ".join(map(written, row)) for row in block.matrix],
    }


def decode(content: dict[str, object]) -> Saved:
    is_flow = "flow" in content
    kind = "flow" if is_flow else "method"
    fields(content, "the file", "notation", "for all", "oracles", kind, "points", "energy", "claims")
    if content["notation"] != _NOTATION:
        raise InvalidProof("the notes on notation have been changed")
    ranges, fixed = _ranges(content["for all"])
    equations = fields(content[kind], "the system", "update", "start", *["t0"] * is_flow)
    update = state_lines(equations["update"], is_flow)
    scope = Scope([*update, START], fixed | {"t" if is_flow else "k": TIME}, _SUFFIX)
    scope = scope.with_points(split_definitions(entries(content["points"], MAX_NAMED_POINTS, "points")))
    system = read_system(is_flow, update, equations["start"], scope)
    system = replace(system, t0=read_coefficient(equations.get("t0", "0"), fixed), parameters=ranges)
    positions = [query.position for query in system.queries]
    if any(STAR in position or positions.count(position) > 1 for position in positions):
        raise InvalidProof("the points of the update must differ from each other, and cannot use x_star")
    proof = _proof(content["claims"], is_flow, scope.scalar(content["energy"], "the energy"), scope)
    parameters = Parameters.named(ranges)
    members = fields(content["oracles"], "oracles", ORACLE)[ORACLE]
    between = Scope((P, Q), fixed, _SUFFIX)
    return Saved(system, read_class(members, between, between.coefficient, parameters, proof), parameters, proof)


def _ranges(lines: object) -> tuple[tuple[Range, ...], dict[str, int]]:
    ranges: list[Range] = []
    unknowns: dict[str, int] = {}
    for line in entries(lines, MAX_PARAMETERS, "for all"):
        found = match(rf"(\S+) <(=?) ({WORD}) <(?: inf|(=?) (\S+))", line, "a range such as 0 < q <= 1")
        low, has_low, name, has_high, high = found.groups()
        if name in (*unknowns, "k", "t"):
            raise InvalidProof(f"{name} has a meaning already, and cannot have a range")
        top = None if high is None else read_coefficient(high, unknowns)
        ranges.append(Range(name, read_coefficient(low, unknowns), top, bool(has_low), bool(has_high)))
        unknowns[name] = len(unknowns)
    return tuple(ranges), unknowns


def _proof(entry: object, is_flow: bool, energy: Scalar, scope: Scope) -> Proof:
    listed = entry if isinstance(entry, dict) else {}
    has_lag = isinstance(listed.get("floor"), dict) and "lag" in listed["floor"]
    names = _claim_names(floor="floor" in listed, ceiling="ceiling" in listed, lag=has_lag)
    claims = fields(entry, "claims", *names)
    stated, uses, squares = dict[str, object](), {}, {}
    for name in names:
        sentence, keys = _claims(is_flow, has_lag)[name]
        claim = fields(claims[name], f"the {name} claim", "statement", *keys, "uses", "squares")
        if claim["statement"] != sentence:
            raise InvalidProof(f"the statement of the {name} claim must be {sentence!r}")
        stated |= {key: claim[key] for key in keys}
        uses[name] = [_use(use, scope) for use in entries(claim["uses"], MAX_USES, "uses")]
        squares[name] = [_squares(block, scope) for block in entries(claim["squares"], MAX_SQUARES, "squares")]
    summand, measure, initial = (scope.scalar(stated.get(key, []), f"the {key}") for key in _SCALARS)
    numbers = {key: scope.coefficient(text) for key, text in stated.items() if key not in _SCALARS}
    level = -numbers["rate"] if is_flow else numbers["factor"]
    floor, ceiling, lag = (numbers.get(key) for key in ("floor", "ceiling", "lag"))
    return Proof(energy, level, summand, floor, measure, ceiling, initial, uses, squares, lag)


def _use(entry: object, scope: Scope) -> Use:
    use = fields(entry, "a use", "oracle", *Use._fields)
    if use["oracle"] != ORACLE or not isinstance(use["inequality"], str):
        raise InvalidProof("a use must name an oracle of the file, and one of its inequalities")
    q = None if use["q"] is None else scope.position(use["q"])
    return Use(scope.coefficient(use["weight"]), use["inequality"], scope.position(use["p"]), q)


def _squares(entry: object, scope: Scope) -> Squares:
    block = fields(entry, "a block of squares", *Squares._fields)
    vectors = [scope.vector(text, turns=True) for text in entries(block["vectors"], MAX_MATRIX, "vectors")]
    rows = [
        match(".*", row, "a row of numbers")[0].split(" ") for row in entries(block["matrix"], MAX_MATRIX, "matrix")
    ]
    if {len(rows), *map(len, rows)} != {len(vectors)}:
        raise InvalidProof("a matrix must have one row and one column for each of its vectors")
    return Squares(scope.coefficient(block["weight"]), vectors, [list(map(read_number, row)) for row in rows])
