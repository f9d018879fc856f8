"""Multiplying out the inner products in a scalar, and collecting like terms."""

import itertools
from collections.abc import Callable

import sympy

from .algebra import Kind, kind, matrices, reduce_coefficient, tidy
from .vocabulary import dot, gap, grad, norm

Terms = dict[sympy.Expr, sympy.Expr]


def collect_products(scalar: sympy.Expr, rewrite: Callable[[sympy.Expr], Terms]) -> sympy.Expr:
    """A scalar as a sum of products of gaps and inner products, each with one factored coefficient.

    `rewrite` gives a vector as {vector: coefficient}, in the vectors whose products are to be shown.
    """
    stand_ins: dict[sympy.Expr, sympy.Dummy] = {}

    def inner_product(left: sympy.Expr, right: sympy.Expr) -> sympy.Expr:
        pairs = itertools.product(_scalar_terms(rewrite(left)), _scalar_terms(rewrite(right)))
        return sympy.Add(*(a * b * stand_ins.setdefault(_product(u, v), sympy.Dummy()) for (a, u), (b, v) in pairs))

    def multiplied_out(node: sympy.Expr) -> sympy.Expr:
        if isinstance(node, gap):
            return stand_ins.setdefault(gap(tidy(node.args[0])), sympy.Dummy())
        if isinstance(node, dot):
            return inner_product(*node.args)
        if node.is_Pow and isinstance(node.base, norm) and node.exp.is_even and node.exp.is_positive:
            return inner_product(node.base.args[0], sympy.Mul(*node.base.args)) ** (node.exp / 2)
        if node.is_Add or node.is_Mul or (node.is_Pow and node.exp.is_Integer and node.exp > 0):
            return node.func(*map(multiplied_out, node.args))
        return sympy.expand_power_exp(node)

    terms = _monomials(multiplied_out(scalar), set(stand_ins.values()))
    words = {stand_in: word for word, stand_in in stand_ins.items()}
    return sympy.Add(*(reduce_coefficient(weight) * monomial.xreplace(words) for monomial, weight in terms.items()))


def _scalar_terms(terms: Terms) -> list[tuple[sympy.Expr, sympy.Expr]]:
    """(scalar, vector) pairs, in which a matrix has moved from the coefficient to the vector."""
    pairs = []
    for atom, coefficient in terms.items():
        kind(coefficient)  # refuses a product of different matrices, whose order is lost
        factors = sympy.Mul.make_args(reduce_coefficient(coefficient))
        sums, others = sympy.sift(factors, lambda factor: factor.is_Add and kind(factor) is Kind.MATRIX, binary=True)
        for choice in itertools.product(*(total.args for total in sums)):
            part = sympy.Mul.make_args(sympy.Mul(*others, *choice))
            weights, scalars = sympy.sift(part, lambda factor: kind(factor) is Kind.MATRIX, binary=True)
            pairs.append((sympy.Mul(*scalars), sympy.Mul(*weights, atom)))
    return [(scalar, vector) for scalar, vector in pairs if scalar != 0]


def _product(left: sympy.Expr, right: sympy.Expr) -> sympy.Expr:
    """One spelling for equal inner products. A Hessian or a metric is symmetric, so it moves to the right."""
    factors = sympy.Mul.make_args(left) + sympy.Mul.make_args(right)
    weights, vectors = sympy.sift(factors, lambda factor: kind(factor) is Kind.MATRIX, binary=True)
    if len(set().union(*map(matrices, weights))) > 1:  # these do not commute
        return dot(*sorted((left, right), key=sympy.default_sort_key))
    first, second = sorted(vectors, key=lambda vector: (vector.has(grad), sympy.default_sort_key(vector)))
    second = sympy.Mul(*weights, second)
    return norm(first) ** 2 if first == second else dot(first, second)


def _monomials(polynomial: sympy.Expr, variables: set[sympy.Dummy]) -> Terms:
    """A polynomial as {monomial: coefficient}. The coefficients are not multiplied out."""
    if polynomial in variables:
        return {polynomial: sympy.S.One}
    if not polynomial.free_symbols & variables:
        return {sympy.S.One: polynomial}
    if polynomial.is_Add:
        pairs = [pair for term in polynomial.args for pair in _monomials(term, variables).items()]
    else:
        factors = polynomial.args if polynomial.is_Mul else [polynomial.base] * polynomial.exp
        choices = itertools.product(*(_monomials(factor, variables).items() for factor in factors))
        pairs = [(sympy.Mul(*(m for m, _ in choice)), sympy.Mul(*(c for _, c in choice))) for choice in choices]
    terms: Terms = {}
    for monomial, coefficient in pairs:
        terms[monomial] = terms.get(monomial, sympy.S.Zero) + coefficient
    return terms
