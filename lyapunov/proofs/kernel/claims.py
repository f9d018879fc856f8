"""The scalars that a proof claims to be non-negative, and those that the class declares so."""

from collections.abc import Mapping, Sequence

from flint import fmpq

from .coefficients import ONE, TIME, Coefficient, derivative, evaluated, unknown
from .forms import STAR, START, P, Q, Query, Scalar, Turn, Variable, Vector, atom, combination, weighted_sum
from .queries import Queries, Substitution
from .statement import ClaimName, InvalidProof, Proof, System, Use

_NEXT = unknown(TIME) + 1


class Moment:
    """One step of a method from any state, or one instant of a flow. It reads formulas now, next and at the start."""

    def __init__(self, system: System) -> None:
        self.system, self.queries = system, Queries(system.queries)
        constant = {START: atom(START)}
        state = {name: atom(name) for name in system.update} | constant
        self.now = Substitution(self.queries, state)
        # The queries of a method's step exist along any run, even the implicit ones. Only an argument may use those.
        self.during = Substitution(self.queries, state, settled=() if system.is_flow else system.queries)
        self.next = Substitution(self.queries, {**system.update, **constant}, lambda c: evaluated(c, TIME, _NEXT))
        self.of_x0 = Substitution(self.queries, constant)
        first = {name: self.of_x0.vector(value) for name, value in (system.start or {}).items()} | constant
        self.first = Substitution(self.queries, first, lambda c: evaluated(c, TIME, system.t0))

    def advance(self, energy: Scalar) -> Scalar:
        """The energy after one step of a method, or its derivative along a flow."""
        if not self.system.is_flow:
            return self.next.scalar(energy)
        now = self.now.scalar(energy)
        products = [(derivative(c), u, v) for c, u, v in now.products]
        products += [(c, self.rate(u), v) for c, u, v in now.products]
        products += [(c, u, self.rate(v)) for c, u, v in now.products]
        products += [(c, atom(query), self.rate(query.position)) for c, query in now.gaps]
        gaps = [(derivative(c), query) for c, query in now.gaps]
        return Scalar(tuple(term for term in products if term[0]), tuple(term for term in gaps if term[0]))

    def rate(self, vector: Vector) -> Vector:
        """The derivative of a vector along a flow."""
        terms: list[tuple[Coefficient, Vector]] = [(derivative(c), atom(name)) for name, c in vector.items()]
        for name, c in vector.items():
            if isinstance(name, Query):
                terms.append((c, atom(Turn(name))))
            elif name not in (STAR, START):
                assert isinstance(name, Variable)
                terms.append((c, self.system.update[name]))
        return combination(terms)

    def claims(self, proof: Proof) -> dict[ClaimName, Scalar]:
        energy, summand = self.now.scalar(proof.energy), self.now.scalar(proof.summand)
        found: dict[ClaimName, Scalar] = {
            "decrease": weighted_sum([(proof.level, energy), (-1, self.advance(proof.energy)), (-1, summand)])
        }
        bounded = weighted_sum([(proof.floor or 0, proof.measure)])
        if proof.lag is not None:
            parts = [(proof.level - proof.lag, energy), (proof.lag, self.now.scalar(bounded))]
            found["floor"] = weighted_sum([*parts, (-1, self.advance(bounded))])
        elif proof.floor is not None:
            found["floor"] = weighted_sum([(1, energy), (-1, self.now.scalar(bounded))])
        if proof.ceiling is not None:
            allowed = proof.ceiling, self.of_x0.scalar(proof.initial)
            found["ceiling"] = weighted_sum([allowed, (-1, self.first.scalar(proof.energy))])
            if proof.lag is not None:
                found["outset"] = weighted_sum([allowed, (-1, self.first.scalar(bounded))])
        return found

    def instance(self, use: Use, inequalities: Mapping[str, Scalar]) -> Scalar:
        """The scalar that an inequality of the class declares non-negative, without its weight."""
        if use.inequality not in inequalities:
            raise InvalidProof(f"the inequality {use.inequality!r} is not defined")
        inequality, p = inequalities[use.inequality], self.during.vector(use.p)
        if use.q is not None:
            return Substitution(self.queries, {P: p, Q: self.during.vector(use.q)}).scalar(inequality)
        if not has_limit(inequality):
            raise InvalidProof(f"{use.inequality!r} has no limit as q tends to p")
        query = self.queries.ask(inequality.queries[0].oracle, p)
        if query is None or not self.system.is_flow:
            raise InvalidProof("a limit along the path needs a flow and a moving point")
        return _nearby(inequality, 1, query, self.rate(p))

    def expand_squares(
        self, weight: Coefficient, vectors: Sequence[Vector], matrix: Sequence[Sequence[fmpq]]
    ) -> Scalar:
        vectors = [self._with_turns(vector) for vector in vectors]
        images = (combination(zip(row, vectors, strict=True)) for row in matrix)
        return Scalar(tuple((weight, u, image) for u, image in zip(vectors, images, strict=True)))

    def _with_turns(self, vector: Vector) -> Vector:
        plain = self.during.vector({name: c for name, c in vector.items() if not isinstance(name, Turn)})
        turns = ((c, self.during.query(name.query)) for name, c in vector.items() if isinstance(name, Turn))
        return combination([(1, plain), *((c, atom(Turn(query))) for c, query in turns if query)])


def has_limit(inequality: Scalar) -> bool:
    """Whether the inequality between a point now and ε later is ε² times a scalar, which is then non-negative."""
    queries = inequality.queries
    if len({query.oracle for query in queries}) != 1 or any(y.position not in (atom(P), atom(Q)) for y in queries):
        return False
    here = Query(queries[0].oracle, atom(P))
    before, now, after = (_nearby(inequality, e, here, atom(Variable("speed"))).expand() for e in (-1, 0, 1))
    return now == ({}, {}) and before == after != now  # it is a polynomial of degree 2 in ε


def _nearby(inequality: Scalar, e: int, here: Query, speed: Vector) -> Scalar:
    """The inequality with q = p + ε·speed and grad(q) = grad(p) + ε·turn, and with gap(q) to second order."""
    slope, turn = atom(here), atom(Turn(here))
    values = {P: here.position, Q: combination([(1, here.position), (e, speed)]), STAR: atom(STAR)}

    def moved(vector: Vector) -> Vector:
        terms = [(c, values[name]) for name, c in vector.items() if isinstance(name, Variable)]
        for name, c in vector.items():
            if isinstance(name, Query):
                terms += [(c, slope), (c * e * (Q in name.position), turn)]
        return combination(terms)

    mean_slope = combination([(ONE, slope), (fmpq(e, 2), turn)])
    products = [(c, moved(u), moved(v)) for c, u, v in inequality.products]
    products += [(c * e, mean_slope, speed) for c, query in inequality.gaps if Q in query.position]
    return Scalar(tuple(products), tuple((c, here) for c, _ in inequality.gaps))
