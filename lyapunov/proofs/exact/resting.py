"""Where the state of a system lies while x rests at a minimiser."""

from ..kernel.claims import Moment
from ..kernel.coefficients import ONE, TIME, ZERO, Coefficient, depends_on
from ..kernel.forms import STAR, START, Atom, Variable, Vector, atom, combination
from ..kernel.statement import System
from .elimination import echelon


def rest_weights(system: System) -> dict[Atom, Coefficient] | None:
    """Each variable as a multiple of x: 1 for a point, 0 for a speed. None if the system does not stay there."""

    def balance(vector: Vector, wanted: Vector) -> Vector:
        terms = [(c, atom(STAR if name == START else name)) for name, c in vector.items() if isinstance(name, Variable)]
        return combination([*terms, (-1, wanted)])

    # STAR stands for the minimiser, which is where x, x0 and each query lie.
    rows = [balance(atom(system.x), atom(STAR))]
    rows += [balance(after, {name: system.neutral}) for name, after in system.update.items()]
    rows += [balance(query.position, atom(STAR)) for query in system.queries]
    order: list[Atom] = [*system.update, STAR]
    solved = echelon(rows, order.index)
    weights: dict[Atom, Coefficient] = {name: -solved.get(name, {}).get(STAR, ZERO) for name in system.update}
    if STAR in solved or any(depends_on(weight, TIME) for weight in weights.values()):
        return None
    return weights | {START: ONE}


def starts_at_rest(system: System) -> bool:
    """Whether the start is what those words mean, x0 without any speed, or else a custom one."""
    if system.start is None or system.start[system.x] != atom(START):
        return False
    if system.is_flow:  # x' is v, or w − β·grad(x)
        return len(system.update) == 1 or not Moment(system).first.vector(system.update[system.x])
    weights = rest_weights(system) or {}
    return all(first == combination([(weights.get(name, ONE), atom(START))]) for name, first in system.start.items())
