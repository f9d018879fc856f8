"""Classes of functions. A class is the list of inequalities that its members satisfy."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple, TypeAlias

import sympy

from flows.language.algebra import Kind, parse, require
from flows.language.kinds_of_values import NumberOrFormula
from flows.language.parameters import Params, exact_value, is_symbolic, number, rational
from flows.language.vocabulary import Vector, dot, gap, grad, norm, x_star

p, q = Vector("p"), Vector("q")

Inequality: TypeAlias = sympy.Expr | sympy.Rel  # an expression stands for "it is non-negative"

KAPPA_ASSUMPTION = "assumption (23)"  # proof files hold this name

_g, _e, _F = grad(p), p - x_star, gap(p)


class FunctionClass:
    """The functions for which each expression is non-negative at all points `p` and `q`.

    gap(p) ≥ 0 is always included.

    Args:
        inequalities: Expressions or inequalities in `grad`, `gap`, `dot`, `norm` and `x_star`, as a list or as a
            mapping from names. Any further symbol needs a range in the `for_all` of `certify`.
        name: What results call the class.

    Raises:
        TypeError: `inequalities` is neither a list nor a mapping.
        ValueError: One of them is strict, is no scalar, or uses another point than p, q and x_star.

    Example:
        >>> import flows, lyapunov
        >>> from flows import gap, grad, norm
        >>> dominated = lyapunov.FunctionClass([norm(grad(lyapunov.p)) ** 2 >= 2 * gap(lyapunov.p)])
        >>> lyapunov.certify(flows.gradient_flow(), dominated, rate=1.9).status
        'certified'
    """

    consequences: frozenset[str] = frozenset()  # the inequalities that follow from the others
    technical: frozenset[str] = frozenset()  # those that a readable proof does without, if it can

    def __init__(
        self, inequalities: Mapping[str, Inequality] | Sequence[Inequality], name: str = "FunctionClass"
    ) -> None:
        if not isinstance(inequalities, Mapping | Sequence) or isinstance(inequalities, str):
            raise TypeError(f"inequalities must be a list of expressions or a mapping from names, got {inequalities!r}")
        if not isinstance(inequalities, Mapping):
            inequalities = {f"inequality {i}": written for i, written in enumerate(inequalities, start=1)}
        self.name = name
        self.constants: dict[str, sympy.Expr] = {}
        written = {str(label): _read(inequality, str(label)) for label, inequality in inequalities.items()}
        # The constants stay symbols here, so that a class with new numbers costs no symbolic work.
        self.formulas: dict[str, sympy.Expr] = {"minimum": _F} | written
        symbols = sympy.Tuple(*written.values()).free_symbols - {p, q, x_star}
        self.params: Params = {symbol: symbol for symbol in sympy.ordered(symbols)}

    @property
    def inequalities(self) -> dict[str, sympy.Expr]:
        """Each inequality by name, as an expression that is non-negative."""
        return {label: formula.xreplace(self.params) for label, formula in self.formulas.items()}

    @property
    def is_built_in(self) -> bool:
        """Whether the class is one of the library's, which its name and constants determine."""
        return type(self) in BUILT_IN.values()

    def title(self, label: str) -> str:
        """The name under which a reader knows the inequality `label`."""
        return label

    def at(self, values: Mapping[sympy.Symbol, sympy.Expr]) -> "FunctionClass":
        """The class with `values` for its symbols."""
        return FunctionClass({label: each.xreplace(values) for label, each in self.inequalities.items()}, self.name)

    def __repr__(self) -> str:
        shown = (f"{name}={_spelled(value)}" for name, value in self.constants.items() if value is not None)
        return f"{self.name}({', '.join(shown)})"


def _spelled(constant: sympy.Expr) -> str:
    """Exactly, since what is proved for a class can be false for a nearby one."""
    if is_symbolic(constant):
        return str(constant)
    value = float(constant)
    if constant is sympy.oo or (
        math.isfinite(value) and sympy.Rational(repr(value)) == constant and rational(value) == constant
    ):
        return f"{value:g}" if float(f"{value:g}") == value else repr(value)
    return str(constant)


def _read(written: Inequality, label: str) -> sympy.Expr:
    if isinstance(written, sympy.GreaterThan | sympy.LessThan):
        written = written.gts - written.lts
    elif isinstance(written, sympy.Rel):
        raise ValueError(f"{label} uses {written.rel_op}; write it with >= or <=, and an equation with both")
    expression = parse(written, label)
    require(expression, Kind.SCALAR, label)
    others = expression.free_symbols - {p, q, x_star}
    if stray := {symbol for symbol in others if type(symbol) is not sympy.Symbol or symbol.name in ("k", "t")}:
        raise ValueError(f"{label} uses {stray.pop()}; write it with numbers and the points p, q and x_star")
    return expression


class Condition(NamedTuple):
    """What the constants of a class must satisfy: `slack` is positive or, unless `strict`, zero."""

    slack: sympy.Expr
    words: str
    strict: bool = False


class BuiltIn(FunctionClass):
    """A class given by constants: exact rationals or formulas in symbols, with `sympy.oo` for an infinite L."""

    L: sympy.Expr
    lowest_curvature: sympy.Expr  # the member quadratics have curvature between this and L
    # Every function with curvature between this and L is a member. None if that is not known.
    convex_modulus: sympy.Expr | None
    _define: Callable[..., dict[str, sympy.Expr]]

    def __init__(self, lowest_curvature: sympy.Expr, **constants: sympy.Expr | None) -> None:
        self.name = type(self).__name__
        self.constants = constants
        self.lowest_curvature = lowest_curvature
        vars(self).update(constants)
        # Convexity gives <∇f, x − x*> ≥ f − f* + μ|x − x*|²/2, which covers any κ up to 1.
        self.convex_modulus = constants.get("mu", lowest_curvature) if not _exceeds(constants.get("kappa"), 1) else None
        if _exceeds(lowest_curvature, self.L):
            raise ValueError(
                f"{self!r} is an empty class: its quadratics need a curvature of at least "
                f"{float(lowest_curvature):g}, which exceeds L; raise L or lower the other constants"
            )
        numbers = self._numbers()
        words = {name: c if c is None or c is sympy.oo else sympy.Symbol(name) for name, c in numbers.items()}
        self.params = {word: numbers[name] for name, word in words.items() if isinstance(word, sympy.Symbol)}
        if numbers.get("mu") == self.L:
            words["mu"] = words["L"]
        self.formulas = dict(_formulas(self._define, **words))
        if self.L is not sympy.oo and lowest_curvature != self.L:
            self.consequences = frozenset({"convexity", "descent lemma", "cocoercivity"})
            self.technical = frozenset({"curvature"})

    @property
    def conditions(self) -> list[Condition]:
        """Numbers are tested when the class is made, and symbols once their ranges are known."""
        finite = {name: c for name, c in self.constants.items() if c is not None and c is not sympy.oo}
        found = [Condition(c, f"{name} {'>=' if name == 'mu' else '>'} 0", name != "mu") for name, c in finite.items()]
        if "kappa" in finite:
            found.append(Condition(2 - finite["kappa"], "kappa <= 2"))
        if "L" in finite:
            found.append(Condition(self.L - self.lowest_curvature, f"L >= {self.lowest_curvature}"))
        return found

    def title(self, label: str) -> str:
        convexity = "strong convexity" if self.lowest_curvature else "convexity"
        titles = _TITLES | {"convexity": convexity} | ({"curvature": convexity} if self.L is sympy.oo else {})
        return titles.get(label, label)

    def at(self, values: Mapping[sympy.Symbol, sympy.Expr]) -> FunctionClass:
        constants = {name: c if c is None else c.xreplace(values) for name, c in self.constants.items()}
        return BUILT_IN[type(self).__name__](**constants)

    def __setattr__(self, name: str, value: object) -> None:
        if name != "name" and name in vars(self):  # the inequalities would not follow
            raise AttributeError(f"{name} of {self!r} cannot be changed; make a new class")
        super().__setattr__(name, value)

    def _numbers(self) -> dict[str, sympy.Expr]:
        """The arguments of `_define`."""
        return self.constants


_TITLES = {
    "minimum": "minimality",
    "curvature": "smooth interpolation",
    "descent": "gradient bound",
    "secant": "secant inequality",
    "growth": "quadratic growth",
    KAPPA_ASSUMPTION: "kappa-quasar-convexity",
}


def _exceeds(value: sympy.Expr | None, limit: sympy.Expr | int) -> bool:
    """For numbers. Symbols are left to `conditions`."""
    return value is not None and not (is_symbolic(value) or is_symbolic(limit)) and bool(value > limit)


@cache
def _formulas(define: Callable[..., dict[str, sympy.Expr]], **words: sympy.Expr | None) -> dict[str, sympy.Expr]:
    return {"minimum": _F} | define(**words)


def _smoothness(lowest: sympy.Expr, L: sympy.Expr) -> dict[str, sympy.Expr]:
    """The inequalities of a function whose curvature lies between `lowest` and L."""
    dx, dg = p - q, grad(p) - grad(q)
    if lowest == -sympy.oo:
        return {}
    convexity = gap(p) - gap(q) - dot(grad(q), dx) - lowest / 2 * norm(dx) ** 2
    if L is sympy.oo:
        return {"curvature": convexity}
    # Multiplied through by L − lowest, so that it still holds when the two are equal.
    curvature = (L - lowest) * convexity - norm(dg - lowest * dx) ** 2 / 2
    inequalities = {"curvature": curvature / L, "descent": _F - norm(_g) ** 2 / (2 * L)}
    if lowest == L:
        return inequalities | {"convexity": convexity}
    inequalities["descent lemma"] = gap(q) - gap(p) + dot(grad(q), dx) + L / 2 * norm(dx) ** 2
    if lowest == -L:
        return inequalities
    cocoercivity = dot(dg, dx) - (lowest * L * norm(dx) ** 2 + norm(dg) ** 2) / (lowest + L)
    return inequalities | {"convexity": convexity, "cocoercivity": cocoercivity}


def _constant(value: NumberOrFormula, name: str, *, zero: bool = False) -> sympy.Expr:
    if is_symbolic(value):
        return exact_value(value)
    try:
        return rational(number(value, name, minimum=0, positive=not zero))
    except ValueError as error:
        raise ValueError(f"{error}: the class would be empty or meaningless") from None


def _smoothness_constant(L: NumberOrFormula) -> sympy.Expr:
    return sympy.oo if L in (math.inf, sympy.oo) else _constant(L, "L")


class StronglyConvex(BuiltIn):
    """f(y) ≥ f(x) + <∇f(x), y − x> + μ|y − x|²/2, with an L-Lipschitz gradient: curvature between μ and L.

    Args:
        mu: μ > 0. Like every constant of a class, it may be a formula in the symbols of `for_all`.
        L: The Lipschitz constant of the gradient. By default there is none.

    Raises:
        ValueError: A constant is out of range, or the class is empty.

    Example:
        >>> import discretize, lyapunov
        >>> lyapunov.certify(discretize.gradient_descent(0.5), lyapunov.StronglyConvex(1, 3), factor=0.26).status
        'certified'
    """

    mu: sympy.Rational

    def __init__(self, mu: NumberOrFormula, L: NumberOrFormula = math.inf) -> None:
        mu = _constant(mu, "mu")
        super().__init__(mu, mu=mu, L=_smoothness_constant(L))

    @staticmethod
    def _define(mu: sympy.Expr, L: sympy.Expr) -> dict[str, sympy.Expr]:
        return _smoothness(mu, L)


class Convex(BuiltIn):
    """f(y) ≥ f(x) + <∇f(x), y − x>, with an L-Lipschitz gradient and a minimiser: curvature between 0 and L.

    Args:
        L: The Lipschitz constant of the gradient. By default there is none.

    Raises:
        ValueError: L is not positive.

    Example:
        >>> import discretize, lyapunov
        >>> lyapunov.certify(discretize.gradient_descent(1), lyapunov.Convex(1)).exponent
        1
    """

    def __init__(self, L: NumberOrFormula = math.inf) -> None:
        super().__init__(sympy.S.Zero, L=_smoothness_constant(L))

    @staticmethod
    def _define(L: sympy.Expr) -> dict[str, sympy.Expr]:
        return _smoothness(sympy.S.Zero, L)


class Smooth(BuiltIn):
    """|∇f(x) − ∇f(y)| ≤ L|x − y|, and f has a minimiser. It need not be convex.

    Args:
        L: The Lipschitz constant of the gradient.

    Raises:
        ValueError: L is not positive and finite.

    Example:
        >>> import discretize, lyapunov
        >>> lyapunov.certify(discretize.gradient_descent(1), lyapunov.Smooth(1), factor=1).status
        'certified'
    """

    def __init__(self, L: NumberOrFormula) -> None:
        super().__init__(sympy.S.Zero, L=_constant(L, "L"))

    @staticmethod
    def _define(L: sympy.Expr) -> dict[str, sympy.Expr]:
        return _smoothness(-L, L)


class PolyakLojasiewicz(BuiltIn):
    """|∇f|² ≥ 2μ(f − f*), with an L-Lipschitz gradient. The minimiser need not be unique.

    Args:
        mu: μ > 0.
        L: The Lipschitz constant of the gradient, or `math.inf`.

    Raises:
        ValueError: A constant is out of range, or the class is empty.

    Example:
        >>> import discretize, lyapunov
        >>> lyapunov.certify(discretize.gradient_descent(0.5), lyapunov.PolyakLojasiewicz(1, 2), factor=0.5).status
        'certified'
    """

    mu: sympy.Rational

    def __init__(self, mu: NumberOrFormula, L: NumberOrFormula) -> None:
        mu = _constant(mu, "mu")
        super().__init__(mu, mu=mu, L=_smoothness_constant(L))

    @staticmethod
    def _define(mu: sympy.Expr, L: sympy.Expr) -> dict[str, sympy.Expr]:
        return _smoothness(-L, L) | {"Polyak-Lojasiewicz": norm(_g) ** 2 - 2 * mu * _F}


class QuasarConvex(BuiltIn):
    """<∇f, x − x*> ≥ κ(f − f* + μ|x − x*|²/2), with an L-Lipschitz gradient.

    Args:
        kappa: κ, above 0 and at most 2. Convex functions have κ = 1.
        mu: μ ≥ 0.
        L: The Lipschitz constant of the gradient. By default there is none.

    Raises:
        ValueError: A constant is out of range, or the class is empty.

    Example:
        >>> import discretize, lyapunov
        >>> lyapunov.certify(discretize.gradient_descent(0.1), lyapunov.QuasarConvex(0.5, 1, 2)).status
        'certified'
    """

    kappa: sympy.Rational
    mu: sympy.Rational

    def __init__(self, kappa: NumberOrFormula, mu: NumberOrFormula, L: NumberOrFormula = math.inf) -> None:
        kappa, mu = _constant(kappa, "kappa"), _constant(mu, "mu", zero=True)
        if (kappa == 2 or _exceeds(kappa, 2)) and mu != 0:
            raise ValueError(f"kappa={float(kappa):g} with mu > 0 gives an empty class; use kappa < 2")
        if _exceeds(kappa, 2):
            raise ValueError(
                f"with kappa={float(kappa):g} the class holds no quadratic, only functions that are as flat as "
                f"|x|**{float(kappa):g} at the minimiser, and proofs here need a quadratic member; use kappa <= 2"
            )
        lowest = kappa * mu / (2 - kappa) if mu else sympy.S.Zero
        super().__init__(lowest, kappa=kappa, mu=mu, L=_smoothness_constant(L))

    @staticmethod
    def _define(kappa: sympy.Expr, mu: sympy.Expr, L: sympy.Expr) -> dict[str, sympy.Expr]:
        return _smoothness(-L, L) | {"quasar-convexity": dot(_g, _e) - kappa * (_F + mu / 2 * norm(_e) ** 2)}


class StronglyQuasiconvex(BuiltIn):
    """f((1−s)x + sy) ≤ max(f(x), f(y)) − γs(1−s)|x − y|²/2, with an L-Lipschitz gradient.

    Args:
        gamma: γ > 0.
        L: The Lipschitz constant of the gradient. By default there is none.
        kappa: Adds <∇f, x − x*> ≥ κ(f − f*), which a finite L implies with κ = γ/L. It is assumption (23) of
            Hadjisavvas, Lara, Marcavillaca and Vuong (arXiv 2506.15632), and has that name in `inequalities`.

    Raises:
        ValueError: A constant is out of range, or the class is empty.

    Example:
        >>> import discretize, lyapunov
        >>> lyapunov.certify(discretize.gradient_descent(0.1), lyapunov.StronglyQuasiconvex(1, 2)).status
        'certified'
    """

    gamma: sympy.Rational
    kappa: sympy.Rational | None

    def __init__(
        self, gamma: NumberOrFormula, L: NumberOrFormula = math.inf, kappa: NumberOrFormula | None = None
    ) -> None:
        gamma = _constant(gamma, "gamma")
        kappa = None if kappa is None else _constant(kappa, "kappa")
        if kappa is not None and _exceeds(kappa, 2):
            raise ValueError(f"kappa={float(kappa):g} gives an empty class: no quadratic belongs to it; use kappa <= 2")
        super().__init__(gamma, gamma=gamma, L=_smoothness_constant(L), kappa=kappa)

    @property
    def best_kappa(self) -> sympy.Rational | None:
        """The largest κ for which <∇f, x − x*> ≥ κ(f − f*) is known."""
        implied = sympy.S.Zero if self.L is sympy.oo else self.gamma / self.L
        return implied or None if self.kappa is None or _exceeds(implied, self.kappa) else self.kappa

    def _numbers(self) -> dict[str, sympy.Expr]:
        return self.constants | {"kappa": self.best_kappa}

    @staticmethod
    def _define(gamma: sympy.Expr, L: sympy.Expr, kappa: sympy.Expr | None) -> dict[str, sympy.Expr]:
        inequalities = _smoothness(-L, L) | {
            "secant": dot(_g, _e) - gamma / 2 * norm(_e) ** 2,
            "growth": _F - gamma / 4 * norm(_e) ** 2,
        }
        if L is not sympy.oo:
            inequalities["gradient dominance"] = norm(_g) ** 2 - gamma**2 * _F / (2 * L)
        if kappa is not None:
            inequalities[KAPPA_ASSUMPTION] = dot(_g, _e) - kappa * _F
        return inequalities


BUILT_IN: dict[str, Callable[..., FunctionClass]] = {
    kind.__name__: kind
    for kind in (StronglyConvex, Convex, Smooth, PolyakLojasiewicz, QuasarConvex, StronglyQuasiconvex)
}
