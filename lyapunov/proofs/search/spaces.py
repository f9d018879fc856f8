"""Coordinates for the scalars of one claim, and the inequalities that the claim may use."""

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from itertools import combinations, permutations

from ..kernel.claims import has_limit
from ..kernel.coefficients import ONE
from ..kernel.forms import STAR, P, Q, Query, Scalar, Turn, Variable, atom
from ..kernel.queries import Queries, Substitution
from ..kernel.statement import Use
from .frame import Frame


class Space:
    """The span of the vectors in some scalars, and the queries whose gaps they hold."""

    def __init__(self, frame: Frame, scalars: Sequence[Scalar], origin: Variable) -> None:
        self.frame, self.scalars, self.origin = frame, scalars, origin
        self.centred = {id(v): frame.centred(v, origin) for scalar in scalars for v in scalar.vectors}
        self.basis = frame.basis(self.centred.values())
        self.gaps = list(dict.fromkeys(query for scalar in scalars for _, query in scalar.gaps))


def possible_uses(
    frame: Frame, watched: Iterable[Query | None], claimed: Iterable[Scalar], labels: Collection[str]
) -> list[Use]:
    """Each inequality with one of the labels, among the watched queries and the minimiser."""
    queries = [query for query in dict.fromkeys(watched) if query is not None]
    points = [query.position for query in queries]
    turning = {name.query for scalar in claimed for v in scalar.vectors for name in v if isinstance(name, Turn)}
    uses = []
    for label in labels:
        inequality = frame.facts.inequalities[label]
        named, symmetric, limit = _shape(inequality)
        if _is_granted(inequality) or (STAR in named and not frame.anchored):
            continue
        if {P, Q} <= named:
            pairs = (combinations if symmetric else permutations)([*points, *[atom(STAR)] * frame.anchored], 2)
            uses += [Use(ONE, label, p, q) for p, q in pairs]
            uses += [Use(ONE, label, query.position, None) for query in queries if limit and query in turning]
        else:
            uses += [Use(ONE, label, p, p) for p in points]
    return uses


def granted_label(frame: Frame) -> str | None:
    """That of the inequality gap ≥ 0."""
    return next((label for label, inequality in frame.facts.inequalities.items() if _is_granted(inequality)), None)


def _is_granted(inequality: Scalar) -> bool:
    """Whether it only says gap ≥ 0, which the verifier knows."""
    return not inequality.products and [weight for weight, _ in inequality.gaps] == [ONE]


@lru_cache(maxsize=256)
def _shape(inequality: Scalar) -> tuple[frozenset[Variable], bool, bool]:
    """The variables of an inequality, whether it is symmetric in p and q, and whether it has a limit."""
    vectors = [*inequality.vectors, *(query.position for query in inequality.queries)]
    named = frozenset(name for vector in vectors for name in vector if isinstance(name, Variable))
    if not {P, Q} <= named:
        return named, False, False
    if inequality.gaps:
        return named, False, has_limit(inequality)
    swapped = Substitution(Queries(inequality.queries), {P: atom(Q), Q: atom(P)}).scalar(inequality)
    return named, swapped.expand() == inequality.expand(), has_limit(inequality)
