"""From exact statements back to SymPy."""

from collections.abc import Mapping

import sympy
from flint import fmpq

from discretize.sequences import k
from flows.language import vocabulary as words

from .forms import STAR, Formula, Vector, grad_name
from .statement import System


def word_for(variable: str) -> sympy.Expr:
    """The SymPy word for a variable such as "x[k-1]", for the x of a flow, or for x_star."""
    if "[" not in variable:
        return words.x if variable == "x" else words.Vector(variable)
    base, index = variable[:-1].split("[k")
    return sympy.IndexedBase(base)[k + int(index or 0)]


def to_rational(value: fmpq) -> sympy.Rational:
    return sympy.Rational(int(value.p), int(value.q))


def _vector(vector: Vector, values: Mapping[str, sympy.Expr]) -> sympy.Expr:
    return sympy.Add(*(to_rational(c) * values[name] for name, c in vector.items()))


def expression(formula: Formula, variables: Mapping[str, sympy.Expr]) -> sympy.Expr:
    values, positions = {**variables, STAR: words.x_star}, {STAR: words.x_star}
    for point, position in formula.points.items():
        positions[point] = _vector(position, values)
        values[grad_name(point)] = words.grad(positions[point])
    terms = [to_rational(c) * words.gap(positions[point]) for c, point in formula.scalar.gaps]
    for c, u, v in formula.scalar.products:
        left, right = _vector(u, values), _vector(v, values)
        terms.append(to_rational(c) * (words.norm(left) ** 2 if u == v else words.dot(left, right)))
    return sympy.Add(*terms)


def state_words(system: System) -> dict[str, sympy.Expr]:
    """Each variable as a user writes it. The second variable of a flow is x' + β·grad(x)."""
    found = {name: word_for(name) for name in system.update}
    if system.is_flow and len(found) == 2:
        beta = -system.update[system.x].get(grad_name(system.x), fmpq())
        found[list(found)[1]] = words.x.diff(words.t) + to_rational(beta) * words.grad(words.x)
    return found
