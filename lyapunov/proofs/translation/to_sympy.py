"""From exact statements back to SymPy."""

import sympy

from discretize.sequences import k
from flows.language import vocabulary as words

from ...bounds import total
from ..exact.resting import rest_weights
from ..exact.sampling import degree_in_time
from ..kernel.coefficients import ONE, TIME, ZERO, Coefficient, depends_on
from ..kernel.forms import STAR, Atom, Query, Scalar, Turn, Variable, Vector, weighted_sum
from ..kernel.statement import Proof, System
from .parameters import NO_PARAMETERS, Parameters


def word_for(variable: Variable) -> sympy.Expr:
    if variable.offset is not None:
        return sympy.IndexedBase(variable.name)[k + variable.offset]
    return words.x if variable.name == "x" else words.Vector(variable.name)


class Writer:
    """Writes in the words of a system, or without one in those of a class. Points appear as differences."""

    def __init__(self, system: System | None = None, parameters: Parameters = NO_PARAMETERS) -> None:
        self.system, self.parameters = system, parameters
        self.time = words.t if system and system.is_flow else k
        self._weights = (system and rest_weights(system)) or {}

    def number(self, c: Coefficient) -> sympy.Expr:
        return self.parameters.formula(c, self.time)

    def _word(self, name: Atom) -> sympy.Expr:
        assert not isinstance(name, Turn)
        if isinstance(name, Query):
            return words.grad(self.vector(name.position))
        system = self.system
        if system and system.is_flow and name in list(system.update)[1:]:  # x' is this variable less β·grad(x)
            others = {atom: c for atom, c in system.update[system.x].items() if atom != name}
            return words.x.diff(words.t) - self.vector(others)
        return word_for(name)

    def vector(self, vector: Vector) -> sympy.Expr:
        """As multiples of x − x*, of the other variables' offsets from x, and of gradients."""
        if self.system is None or self.system.x not in vector:
            pairs = vector.items()
            if len(vector) != 2 or sum(vector.values(), ZERO) or STAR not in vector:
                return sympy.Add(*(self.number(c) * self._word(name) for name, c in pairs))
        origin = self.system.x if self.system and self.system.x in vector else next(n for n in vector if n != STAR)
        here, own, terms = self._word(origin), vector[origin], []
        for name, c in vector.items():
            if name != origin:
                weight = ONE if name == STAR else self._weights.get(name, ZERO)
                offset = self.number(weight) * here - self._word(name)
                terms.append(self.number(-c) * offset if weight else self.number(c) * self._word(name))
                own = own + c * weight
        return sympy.Add(self.number(own) * here, *terms)

    def scalar(self, scalar: Scalar) -> sympy.Expr:
        terms = [self.number(c) * words.gap(self.vector(query.position)) for c, query in scalar.gaps]
        for c, u, v in scalar.products:
            left, right = self.vector(u), self.vector(v)
            terms.append(self.number(c) * (words.norm(left) ** 2 if u == v else words.dot(left, right)))
        return sympy.Add(*terms)

    def energy(self, proof: Proof) -> sympy.Expr:
        """What contracts. With a lag, that is the larger of V and the measure that trails it."""
        own = self.scalar(proof.energy)
        if proof.lag is None or proof.floor is None:
            return own
        return sympy.Max(own, self.number(proof.floor) * self.scalar(proof.measure), evaluate=False)

    def bound(self, proof: Proof) -> sympy.Rel | None:
        """What the three claims give together, as `certify` takes it."""
        system = self.system
        if system is None or proof.floor is None or proof.ceiling is None:
            return None
        if proof.summand:
            left = self.scalar(weighted_sum([(proof.floor, proof.measure)])) + total(self.scalar(proof.summand))
            return sympy.LessThan(left, _times(self.number(proof.ceiling), self.scalar(proof.initial)), evaluate=False)
        weight, level = growth_of(system, proof.measure), self.number(proof.level)
        decay = sympy.exp(level * (words.t - self.number(system.t0))) if system.is_flow else level**k
        constant = self.number(proof.ceiling / proof.floor / weight) * decay
        left = self.scalar(weighted_sum([(1 / weight, proof.measure)]))
        return sympy.LessThan(left, _times(constant, self.scalar(proof.initial)), evaluate=False)


def _times(constant: sympy.Expr, scalar: sympy.Expr) -> sympy.Expr:
    """SymPy would multiply a number into a sum."""
    return sympy.Mul(constant, scalar, evaluate=not (constant.is_Number and scalar.is_Add and constant != 1))


def exponent_of(measure: Scalar) -> int:
    """The least power of time in its terms, once they are collected."""
    pairs, gaps = measure.expand()
    return min(map(degree_in_time, [*pairs.values(), *gaps.values()]), default=0)


def growth_of(system: System, measure: Scalar) -> Coefficient:
    """The positive function of time that a bound divides by, such as t² in t²·gap(x)."""
    first = next(measure.coefficients(), ONE)
    return first if depends_on(first, TIME) and system.domain("after the start").is_positive(first) else ONE
