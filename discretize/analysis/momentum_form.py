"""A recurrence as a textbook prints it: with named points, and with momentum as a multiple of the last step."""

import itertools
from collections.abc import Iterator
from functools import lru_cache

import sympy

from flows.language.algebra import combine, linear_terms, reduce_coefficient, tidy
from flows.language.kinds_of_values import Number
from flows.language.parameters import Params, rational, switched_off
from flows.language.printing import shortened
from flows.language.vocabulary import Vector, dgrad, grad, hess, metric

from ..blueprint import Blueprint
from ..recurrence import Recurrence
from ..schemes.worked_steps import equal
from ..sequences import offset

Terms = dict[sympy.Expr, sympy.Expr]

_AT_A_POINT = (grad, hess, metric, dgrad)


def momentum_form(blueprint: Blueprint, params: Params) -> list[sympy.Equality]:
    """Equations for display only: long numbers are rounded, and terms whose parameter is 0 are left out."""
    values = switched_off(params, blueprint.recurrence.formulas)
    # The default start time holds max(r − 1, 1), which gives (k − 1)/(k + 2) only once r is put in.
    for choice in blueprint.t0.atoms(sympy.Max):
        values |= {s: rational(params[s]) for s in choice.free_symbols if isinstance(params[s], Number)}
    return _equations(blueprint.recurrence, tuple(values.items()))


@lru_cache(maxsize=256)
def _equations(recurrence: Recurrence, values: tuple[tuple[sympy.Symbol, sympy.Expr], ...]) -> list[sympy.Equality]:
    fresh_names = _fresh_names(recurrence)
    names: dict[sympy.Expr, Vector] = {}
    equations = []
    for entry, written in recurrence.solved.items():
        formula = tidy(written.xreplace(dict(values)))
        for call in sympy.postorder_traversal(formula):
            if isinstance(call, _AT_A_POINT) and (point := call.args[0]).is_Add and point not in names:
                name = next(fresh_names)
                equations.append(equal(name, _with_names(point, names)))
                names[point] = name
        equations.append(equal(entry, _with_names(formula, names)))
    return equations


def _fresh_names(recurrence: Recurrence) -> Iterator[Vector]:
    taken = {symbol.name for symbol in sympy.Tuple(*recurrence.equations).atoms(sympy.Symbol)}
    candidates = itertools.chain("yz", (f"y{number}" for number in itertools.count(1)))
    return (Vector(name) for name in candidates if name not in taken)


def _with_names(vector: sympy.Expr, names: dict[sympy.Expr, Vector]) -> sympy.Expr:
    """A vector that uses the named points in its gradients, and starts from one if that is shorter."""
    for point, name in reversed(names.items()):
        rest = linear_terms(tidy(vector - point))
        if len(rest) + 1 < len(linear_terms(vector)) and not any(atom.is_Indexed for atom in rest):
            vector = name + combine(rest)
            break
    calls = (call for call in vector.atoms(*_AT_A_POINT) if call.args[0] in names)
    renamed = vector.xreplace({call: call.func(names[call.args[0]], *call.args[1:]) for call in calls})
    return _in_differences(linear_terms(renamed))


def _in_differences(terms: Terms) -> sympy.Expr:
    """The sum, with (1 + m)·x[k] − m·x[k−1] as x[k] + m·(x[k] − x[k−1]), and the gradients at those points alike."""
    terms = dict(terms)
    differences: Terms = {}
    for base in {atom.base for atom in terms if atom.is_Indexed}:
        entries = sorted((atom for atom in terms if atom.is_Indexed and atom.base == base), key=offset, reverse=True)
        if len(entries) > 1 and reduce_coefficient(sympy.Add(*(terms[entry] for entry in entries))) in (0, 1):
            differences |= _summed_by_parts(terms, entries)
            differences |= _summed_by_parts(terms, [grad(entry) for entry in entries if grad(entry) in terms])
    parts = [(weight, vector) for vector, weight in (terms | differences).items() if weight != 0]
    # Left to itself, SymPy would multiply the brackets out.
    products = (v if weight == 1 else sympy.Mul(shortened(weight), v, evaluate=False) for weight, v in parts)
    return sympy.Add(*products, evaluate=False)


def _summed_by_parts(terms: Terms, atoms: list[sympy.Expr]) -> Terms:
    """Move the weights of older atoms in `terms` on to the newest, and return the differences that make up for it."""
    differences = {}
    for newer, older in reversed(list(itertools.pairwise(atoms))):
        weight = terms.pop(older)
        terms[newer] = reduce_coefficient(terms[newer] + weight)
        differences[newer - older] = reduce_coefficient(-weight)
    return differences
