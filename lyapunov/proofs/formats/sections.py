"""The parts of a proof file that all versions read alike: the system and the class."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from ...classes import BUILT_IN, FunctionClass
from ..kernel.coefficients import Coefficient
from ..kernel.forms import STAR, START, P, Q, Query, Scalar, Variable, Vector, atom, queries_behind, weighted_sum
from ..kernel.queries import Queries, Substitution
from ..kernel.statement import InvalidProof, Proof, System
from ..translation.from_sympy import MAX_POINTS, MAX_STATE
from ..translation.members import MAX_INEQUALITIES, read_inequalities
from ..translation.parameters import Parameters
from ..translation.to_sympy import Writer
from .limits import refuse_large_class
from .names import spell, update_sign
from .notation import Scope, entries, fields, split_definitions


class Saved(NamedTuple):
    """A theorem with its proof."""

    system: System
    function_class: FunctionClass
    parameters: Parameters
    proof: Proof

    @property
    def used(self) -> list[str]:
        """The inequalities that the proof cites."""
        return list(dict.fromkeys(use.inequality for uses in self.proof.uses.values() for use in uses))


def state_lines(entry: object, is_flow: bool) -> dict[Variable, str]:
    update = split_definitions(entries(entry, MAX_STATE, "update"), update_sign(is_flow))
    if is_flow:
        sound = list(map(spell, update)) in (["x"], ["x", "v"], ["x", "w"])
    else:
        sound = list(update)[:1] == [Variable("x", 0)] and all(name.offset is not None for name in update)
    if not sound:
        raise InvalidProof(f"the state {', '.join(map(spell, update))} is not that of a method or a flow")
    return update


def read_system(is_flow: bool, lines: Mapping[Variable, str], start: object, scope: Scope) -> System:
    update = {name: scope.vector(text) for name, text in lines.items()}
    first: dict[Variable, Vector] | None = None
    if start is not None:
        first = {name: scope.vector(v) for name, v in split_definitions(entries(start, MAX_STATE, "the start")).items()}
    x, *others = update
    sound = (first is None or list(first) == list(update)) and not any(STAR in after for after in update.values())
    if is_flow and others:  # x' is the other variable, less a multiple of grad(x)
        speed = {a: c for a, c in update[x].items() if not (isinstance(a, Query) and a.position == atom(x))}
        sound = sound and speed == atom(others[0])
    if not sound or START in update:
        raise InvalidProof(f"the state {', '.join(map(spell, update))} with these equations is no method or flow")
    stepped = queries_behind(update.values())
    if len(stepped) > MAX_POINTS:
        raise InvalidProof(f"the system takes more than {MAX_POINTS} gradients a step")
    scope.require_explicit(() if is_flow else stepped)
    return System(is_flow, update, first)


def read_formula(entry: object, scope: Scope, what: str) -> Scalar:
    """A scalar with points of its own."""
    listed = fields(entry, what, "terms", "points")
    scope = scope.with_points(split_definitions(entries(listed["points"], MAX_POINTS, f"the points of {what}")))
    scope.require_explicit()
    scalar = scope.scalar(listed["terms"], what)
    if len(scalar.queries) > MAX_POINTS:
        raise InvalidProof(f"{what} has more than {MAX_POINTS} points")
    return scalar


def read_class(
    entry: object, scope: Scope, constant: Callable[[object], Coefficient], parameters: Parameters, proof: Proof
) -> FunctionClass:
    """The file lists each inequality that the proof cites, and each listed one is the class's own."""
    found = fields(entry, "class", "name", "constants", "inequalities")
    name, constants, listed = found["name"], found["constants"], found["inequalities"]
    if not isinstance(constants, dict) or not isinstance(listed, dict) or len(listed) > MAX_INEQUALITIES:
        raise InvalidProof(f"a class has named constants and at most {MAX_INEQUALITIES} named inequalities")
    if missing := {use.inequality for uses in proof.uses.values() for use in uses} - listed.keys():
        raise InvalidProof(f"the proof uses the inequality {min(missing)[:80]!r}, which the file does not list")
    scalars = {label: read_formula(value, scope, "an inequality") for label, value in listed.items()}
    values = {key: None if c == "inf" else constant(c) for key, c in constants.items()}
    refuse_large_class(scalars.values(), filter(None, values.values()))
    if name is None:
        fields(constants, "the constants of a class without a name")
        writer = Writer(None, parameters)
        function_class = FunctionClass({label: writer.scalar(scalar) for label, scalar in scalars.items()})
    elif not isinstance(name, str) or name not in BUILT_IN:
        raise InvalidProof(f"there is no class {repr(name)[:80]}")
    else:
        try:
            function_class = BUILT_IN[name](
                **{key: math.inf if c is None else parameters.formula(c) for key, c in values.items()}
            )
        except TypeError as error:
            raise InvalidProof(f"these are not the constants of {name}: {error}") from None
    own = read_inequalities(function_class, parameters)
    for label, scalar in scalars.items():
        if label not in own or not _are_equal(own[label], scalar):
            raise InvalidProof(f"the inequality {label[:80]!r} is not the one that {function_class!r} has")
    return function_class


def _are_equal(first: Scalar, second: Scalar) -> bool:
    difference = weighted_sum([(1, first), (-1, second)])
    return Substitution(Queries(), {P: atom(P), Q: atom(Q)}).scalar(difference).expand() == ({}, {})
