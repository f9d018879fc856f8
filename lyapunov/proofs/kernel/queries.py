"""Putting values for variables. Two queries are one atom only if their positions are the same formula."""

from collections.abc import Callable, Iterable, Mapping

from .coefficients import ONE, Coefficient
from .forms import STAR, Atom, Query, Scalar, Turn, Variable, Vector, atom, combination
from .statement import InvalidProof


class Queries:
    """The queries that have turned up so far."""

    def __init__(self, known: Iterable[Query] = ()) -> None:
        self.known = list(known)

    def ask(self, oracle: str, position: Vector) -> Query | None:
        """None stands for the query at x*, whose gradient and gap are zero."""
        if position == atom(STAR):
            return None
        for query in self.known:
            if query.position == position and query.oracle == oracle:
                return query
        self.known.append(Query(oracle, position))
        return self.known[-1]


def gradient(query: Query | None) -> Vector:
    return {} if query is None else atom(query)


class Substitution:
    """Gives variables their `values`, and asks each query again where that puts it, unless it is `settled`.

    `change` is applied to each coefficient of the formula, but not to those of the values.
    """

    def __init__(
        self,
        queries: Queries,
        values: Mapping[Variable, Vector],
        change: Callable[[Coefficient], Coefficient] = lambda c: c,
        settled: Iterable[Query] = (),
    ) -> None:
        self._queries, self._values, self._change = queries, {**values, STAR: atom(STAR)}, change
        self._moved: dict[Query, Query | None] = {query: query for query in settled}
        self._entered: set[Query] = set()

    def query(self, query: Query) -> Query | None:
        if query not in self._moved:
            if query in self._entered:
                raise InvalidProof("a point is not given by what comes before it, so it might not exist")
            self._entered.add(query)
            self._moved[query] = self._queries.ask(query.oracle, self.vector(query.position))
        return self._moved[query]

    def vector(self, vector: Vector) -> Vector:
        terms = [(self._change(c), self._atom(name)) for name, c in vector.items()]
        return terms[0][1] if len(terms) == 1 and terms[0][0] == ONE else combination(terms)

    def scalar(self, scalar: Scalar) -> Scalar:
        moved = {id(vector): self.vector(vector) for vector in scalar.vectors}
        gaps = ((self._change(c), self.query(query)) for c, query in scalar.gaps)
        return Scalar(
            tuple((self._change(c), moved[id(u)], moved[id(v)]) for c, u, v in scalar.products),
            tuple((c, query) for c, query in gaps if query is not None),
        )

    def _atom(self, name: Atom) -> Vector:
        if isinstance(name, Query):
            return gradient(self.query(name))
        if isinstance(name, Turn):
            raise InvalidProof("the derivative of a gradient is not defined here")
        if name not in self._values:
            raise InvalidProof(f"the variable {name.name} is not defined here")
        return self._values[name]
