"""Where the state of a system lies while x rests at a minimiser."""

from ..kernel.claims import Moment
from ..kernel.coefficients import ONE, TIME, ZERO, Coefficient, depends_on, evaluated
from ..kernel.forms import STAR, START, Atom, Variable, Vector, atom, coefficients_of, combination
from ..kernel.queries import Substitution
from ..kernel.statement import System
from .elimination import echelon

SINGULAR_START = "the flow is singular at t0. Under friction r/t a path must start at rest; or else use a later t0"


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


def _field_at_start(system: System) -> list[Vector]:
    """A flow's field on its first state. Time is left open, since single terms may have a pole at t0."""
    moment = Moment(system)
    first = {name: moment.of_x0.vector(value) for name, value in (system.start or {}).items()}
    return list(map(Substitution(moment.queries, first | {START: atom(START)}).vector, system.update.values()))


def can_start(system: System) -> bool:
    """Whether the poles of a flow at t0 cancel on its first state. If not, a theorem about its paths would be empty."""
    if not system.is_flow or system.start is None:
        return True
    return all(map(system.domain("from the start").is_defined, coefficients_of(_field_at_start(system))))


def starts_at_rest(system: System) -> bool:
    """Whether the start is what those words mean, x0 without any speed, or else a custom one."""
    if system.start is None or system.start[system.x] != atom(START):
        return False
    if system.is_flow:  # x' is v, or w − β·grad(x)
        return len(system.update) == 1 or not any(
            evaluated(c, TIME, system.t0) for c in _field_at_start(system)[0].values()
        )
    weights = rest_weights(system) or {}
    return all(first == combination([(weights.get(name, ONE), atom(START))]) for name, first in system.start.items())
