"""Equal forms of coefficients in k, t or the state, in which floats neither cancel nor take another branch."""

import itertools
from functools import lru_cache

import sympy

from .algebra import Kind, kind
from .irrationals import is_arithmetic
from .vocabulary import Vector, t

_HIGHEST_DEGREE = 2  # multiplied out, a higher power of k could pass the whole numbers that floats hold
_ROUNDINGS = (sympy.floor, sympy.ceiling)


class whole(sympy.Function):
    """whole(c, c1, …, cn) is c times the common denominator of c1, …, cn, or just c where that is not at hand."""


class floor_quotient(sympy.Function):
    """floor(a/b), which is exact for whole numbers."""


class log1p(sympy.Function):
    """log(1 + u)."""


class expm1(sympy.Function):
    """exp(u) − 1."""


class exp_difference(sympy.Function):
    """exp_difference(u, w, u − w) is exp(u) − exp(w)."""


class power_minus_one(sympy.Function):
    """power_minus_one(b, p, b − 1) is b**p − 1."""


def changes(factor: sympy.Basic) -> bool:
    """Whether a factor holds the time, the counter k or a vector."""
    return any(symbol == t or kind(symbol) is Kind.VECTOR or _is_counter(symbol) for symbol in factor.free_symbols)


def _is_counter(node: sympy.Basic) -> bool:
    return bool(node.is_Symbol and node.name == "k" and node.is_integer)


@lru_cache(maxsize=4096)
def accurate_form(node: sympy.Basic) -> sympy.Basic:
    """An equal node that floats compute better, or the node itself."""
    if isinstance(node, sympy.log) and changes(node) and sympy.S.One in sympy.Add.make_args(node.args[0]):
        return log1p(node.args[0] - 1)
    if isinstance(node, (sympy.Rel, sympy.sign, sympy.Heaviside, sympy.frac, sympy.Mod, *_ROUNDINGS)):
        in_counter_alone = changes(node) and not node.has(t, Vector, sympy.Indexed)
        return _in_whole_numbers(node) if in_counter_alone and not node.has(whole) else node
    return node


def _in_whole_numbers(node: sympy.Basic) -> sympy.Basic:
    """A jump at some k, decided without rounding: 3·0.1 exceeds 0.3 in floats, but 3·1 does not exceed 3."""
    is_remainder = isinstance(node, sympy.frac | sympy.Mod)
    quantity = node.lhs - node.rhs if isinstance(node, sympy.Rel) else node if is_remainder else node.args[0]
    if (ratio := _whole_ratio(quantity)) is None:
        return node
    above, below = ratio
    if isinstance(node, sympy.floor):
        return floor_quotient(above, below)
    if isinstance(node, sympy.ceiling):
        return -floor_quotient(-above, below)
    if is_remainder:
        return above / below
    others = (0,) if isinstance(node, sympy.Rel) else node.args[1:]
    return node.func(above / below, *others, evaluate=False)


def _whole_ratio(quantity: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr] | None:
    """A quantity as a ratio of polynomials in k and in rounded values, with `whole` coefficients."""
    counts: dict[sympy.Expr, sympy.Dummy] = {}
    others: dict[sympy.Expr, sympy.Dummy] = {}

    def hide(node: sympy.Expr) -> sympy.Expr:
        if is_arithmetic(node):
            return node.func(*map(hide, node.args))
        if isinstance(node, sympy.frac | sympy.Mod) and changes(node):
            value, period = (*node.args, sympy.S.One)[:2]
            return hide(value - period * sympy.floor(value / period, evaluate=False))
        is_count = _is_counter(node) or (isinstance(node, _ROUNDINGS) and changes(node))
        return node if node.is_Rational else (counts if is_count else others).setdefault(node, sympy.Dummy())

    hidden = hide(quantity)
    if not counts or any(map(changes, others)):
        return None
    sides = [side.as_poly(*counts.values()) for side in hidden.as_numer_denom()]
    if any(side.total_degree() > _HIGHEST_DEGREE for side in sides):
        return None
    shown = {dummy: node for node, dummy in others.items()}
    weights = [weight.xreplace(shown) for side in sides for weight in side.coeffs()]

    def term(powers: tuple[int, ...], weight: sympy.Expr) -> sympy.Expr:
        return whole(weight.xreplace(shown), *weights) * sympy.Mul(*map(sympy.Pow, counts, powers))

    above, below = (sympy.Add(*itertools.starmap(term, side.terms())) for side in sides)
    return above, below


def with_pairs_joined(terms: tuple[sympy.Expr, ...]) -> tuple[sympy.Expr, ...]:
    """The terms of a sum, with one term for each two that cancel as an argument shrinks, as in c·exp(u) − c."""
    for first, second in itertools.permutations(terms, 2):
        for factor in filter(changes, sympy.Mul.make_args(first)):
            if (joined := _joined(first, factor, second)) is not None:
                return (joined, *with_pairs_joined(tuple(term for term in terms if term not in (first, second))))
    return terms


def _joined(first: sympy.Expr, factor: sympy.Expr, second: sympy.Expr) -> sympy.Expr | None:
    """`first + second` without cancellation, if they differ only in their sign and in this factor of `first`."""
    if (less_one := _minus_one(factor)) is None:
        return None
    scale = _without(first, factor)
    if scale == -second:
        return scale * less_one
    for rival in sympy.Mul.make_args(second):
        if isinstance(factor, sympy.exp) and isinstance(rival, sympy.exp) and scale == -_without(second, rival):
            return scale * exp_difference(factor.exp, rival.exp, factor.exp - rival.exp)
    return None


def _without(product: sympy.Expr, factor: sympy.Expr) -> sympy.Expr:
    return sympy.Mul(*(other for other in sympy.Mul.make_args(product) if other != factor))


def _minus_one(factor: sympy.Expr) -> sympy.Expr | None:
    if isinstance(factor, sympy.exp):
        return expm1(factor.exp)
    if isinstance(factor, sympy.cos):
        return -2 * sympy.sin(factor.args[0] / 2) ** 2
    if isinstance(factor, sympy.cosh):
        return 2 * sympy.sinh(factor.args[0] / 2) ** 2
    if factor.is_Pow and not factor.exp.is_Integer:
        return power_minus_one(factor.base, factor.exp, factor.base - 1)
    return None
