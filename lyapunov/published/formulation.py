"""A theorem as formulas in named symbols, before any system or class is put into it."""

from dataclasses import dataclass, field

import sympy

from ..classes import Convex, FunctionClass, StronglyConvex, StronglyQuasiconvex
from .hypotheses import Hypothesis
from .symbols import L, Values, gamma, kappa

PAPER = "Hadjisavvas, Lara, Marcavillaca and Vuong (arXiv 2506.15632)"

_IF_MISSING = {
    gamma: "a strongly quasiconvex class, but this one has no gamma",
    L: "a finite L, but the class has none",
    kappa: "<∇f, x − x*> >= kappa·(f − f*), which is assumption (23) of that paper, but the class has neither kappa "
    "nor a finite L",
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Formulation:
    """Under the `hypotheses`, the `energy` shrinks by the `factor` at each step of a method, or at the `rate` along a
    flow. The formulas are in the names of `symbols` and of the `definitions`.

    >>> from lyapunov.published.for_methods import THEOREM_13_WITHOUT_INERTIA as descent
    >>> from lyapunov.published.symbols import L, step
    >>> descent.evaluate(descent.factor, {step: 1 / L})
    1 - gamma**2/(4*L**2)
    """

    title: str  # what it is about, and whose it is
    constants: tuple[sympy.Symbol, ...] = ()  # that the class must give
    needs_convexity: bool = False
    definitions: Values = field(default_factory=dict)  # which may use each other
    hypotheses: tuple[Hypothesis, ...]
    energy: sympy.Expr
    factor: sympy.Expr | None = None
    rate: sympy.Expr | None = None

    def evaluate(self, formula: sympy.Basic, values: Values) -> sympy.Basic:
        """A formula of this theorem with its definitions written out. Symbols that have no value stay."""
        defined = formula.free_symbols & self.definitions.keys()
        meanings = {symbol: self.evaluate(self.definitions[symbol], values) for symbol in defined}
        return formula.xreplace({**values, **meanings})

    def unmet(self, function_class: FunctionClass, values: Values, *, so_far: bool = False) -> list[str]:
        """What fails, in words. With `so_far`, hypotheses on symbols that have no value yet are passed over."""
        failed = [_IF_MISSING[symbol] for symbol in self.constants if symbol not in values]
        if self.needs_convexity and not isinstance(function_class, Convex | StronglyConvex):
            failed.append("a convex class, but this one is not")
        used = {symbol for hypothesis in self.hypotheses for symbol in hypothesis.symbols}
        known = {symbol: self.evaluate(symbol, values) for symbol in used}
        verdicts = {hypothesis: hypothesis.holds(known) for hypothesis in self.hypotheses}
        failed += [hypothesis.failure(known) for hypothesis, holds in verdicts.items() if holds is False]
        if not failed and not so_far and None in verdicts.values():
            raise ValueError(f"the hypotheses of {self.title} can be decided only for numbers; use certify")
        return failed


def constants_of(function_class: FunctionClass) -> Values:
    """Those of gamma, kappa and L that a class gives."""
    found = {L: function_class.constants.get("L")}
    if isinstance(function_class, StronglyQuasiconvex):
        found |= {gamma: function_class.gamma, kappa: function_class.kappa or function_class.best_kappa}
    elif isinstance(function_class, StronglyConvex):
        found |= {gamma: function_class.mu, kappa: sympy.S.One}
    return {symbol: value for symbol, value in found.items() if value not in (None, sympy.oo)}
