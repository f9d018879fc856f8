"""Motions along which a claim is likely to be an equality. With these as axes, its zeros fall on the diagonal."""

from collections.abc import Iterable, Iterator

from flint import fmpq

from ...exact.elimination import solutions
from ...kernel.coefficients import ONE, TIME, ZERO, Coefficient, depends_on, parts, quotient
from ...kernel.forms import STAR, START, Atom, Query, Turn, Vector, atom, combination
from ..frame import Frame


def motions(frame: Frame, level: Coefficient) -> Iterator[Vector]:
    """Each gives the value of every atom, for x* = 0."""
    system, queries = frame.system, list(frame.moment.queries.known)
    if frame.varies:
        return
    turns: list[Atom] = [Turn(query) for query in queries] if system.is_flow else []
    atoms: list[Atom] = [*system.update, STAR, START, *queries, *turns]
    if level == system.neutral:
        yield from solutions(_drift(frame, queries) + [atom(turn) for turn in turns], atoms).values()
        return
    for root in _roots(level, is_flow=system.is_flow):
        for curvature in frame.facts.edges:
            zeros = [atom(STAR), atom(START)]
            zeros += [combination([(1, after), (-root, atom(name))]) for name, after in system.update.items()]
            zeros += on_quadratic(queries, curvature)
            zeros += [combination([(root, atom(y)), (-1, atom(turn))]) for y, turn in zip(queries, turns, strict=False)]
            yield from solutions(zeros, atoms).values()


def standstills(frame: Frame) -> Iterator[Vector]:
    """States on the extreme quadratics in which x is at the minimiser, and stays there for a step or an instant."""
    system, queries = frame.system, list(frame.moment.queries.known)
    atoms: list[Atom] = [*system.update, STAR, START, *queries]
    for curvature in () if frame.varies else frame.facts.edges:
        zeros = [atom(STAR), atom(START), atom(system.x), system.update[system.x]]
        yield from solutions(zeros + on_quadratic(queries, curvature), atoms).values()


def on_quadratic(queries: Iterable[Query], curvature: Coefficient) -> list[Vector]:
    """The vectors that vanish if f is this quadratic, and x* = 0."""
    return [combination([(curvature, query.position), (-1, atom(query))]) for query in queries]


def _drift(frame: Frame, queries: list[Query]) -> list[Vector]:
    """On a linear function all gradients are one, and the whole state moves at the pace of x."""
    system = frame.system
    moves = {name: combination([(1, after), (-system.neutral, atom(name))]) for name, after in system.update.items()}
    zeros = [atom(STAR), atom(START), atom(system.x)]
    zeros += [combination([(1, move), (-frame.weights[name], moves[system.x])]) for name, move in moves.items()]
    return zeros + [{query: ONE, queries[0]: -ONE} for query in queries[1:]]


def _roots(level: Coefficient, *, is_flow: bool) -> list[Coefficient]:
    """The rational roots of the motions on a quadratic whose square changes at this level."""
    if is_flow:
        return [level / 2]
    root = square_root(level)
    return [] if root is None or depends_on(level, TIME) else [root, -root]


def square_root(c: Coefficient) -> Coefficient | None:
    if not c:
        return ZERO
    root: Coefficient = ONE
    for part, sign in zip(parts(c), (1, -1), strict=True):
        content, factors = part.factor_squarefree()
        number = fmpq(abs(content).p.isqrt(), content.q.isqrt())
        root = root * number**sign
        for factor, power in factors:
            root = root * quotient(factor) ** (sign * (power // 2))
    return root if root * root == c else None
