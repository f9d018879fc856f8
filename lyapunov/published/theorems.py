"""The published contraction theorems for the inertial family, applied to one system on one class."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import sympy

from discretize.runnable import Runnable
from flows.flow import Flow, wrong_argument
from flows.language.kinds_of_values import NumberLike
from flows.language.parameters import number, rational
from flows.language.printing import display, latex, prose

from ..classes import FunctionClass
from ..energy import Energy
from . import symbols
from .for_flows import R_OVER_T_THEOREM, THEOREM_5, vanishing_energy
from .for_methods import THEOREM_13, THEOREM_13_WITHOUT_INERTIA, THEOREM_17, heavy_ball_energy, nesterov_stand_in_energy
from .formulation import Formulation, constants_of
from .free_constants import with_free_constants
from .recognition import as_damped_flow, as_heavy_ball, as_nesterov
from .symbols import Values


@dataclass(frozen=True, repr=False)
class Theorem:
    """What a published theorem says about one system on one class. It is true if the theorem `applies`.

    Attributes:
        name: Its key, as `theorem` takes it.
        failed: Each hypothesis that does not hold, with its numbers.
        energy: The energy V of the theorem, which is given even if that does not apply.
        factor: V shrinks by this in each step or unit of time. None unless the theorem applies.
        rate: −log(factor), or None. Both are rounded to the safe side.
        title: What the theorem is about, and whose it is.

    Example:
        >>> import flows, lyapunov
        >>> lyapunov.theorem(flows.vanishing_damping(2), lyapunov.Convex())
        the r/t theorem on vanishing damping does not apply:
          needs r >= 3, but r = 2
    """

    name: str
    failed: tuple[str, ...]
    energy: Energy
    factor: float | None
    rate: float | None
    title: str

    @property
    def applies(self) -> bool:
        """Whether every hypothesis holds."""
        return not self.failed

    def __bool__(self) -> bool:
        return self.applies

    def _verdict(self) -> list[str]:
        if self.applies:
            return [f"{self.title} applies: factor {self.factor:.9g}, rate {self.rate:.6g}"]
        return [f"{self.title} does not apply:", *(f"  needs {hypothesis}" for hypothesis in self.failed)]

    def __repr__(self) -> str:
        return "\n".join(self._verdict())

    def _repr_latex_(self) -> str:
        assert self.energy.expression is not None
        return display(*map(prose, self._verdict()), f"E = {latex(self.energy.expression)}")


def theorem(
    system: Flow | Runnable,
    function_class: FunctionClass,
    *,
    name: str | None = None,
    eta: "NumberLike | None" = None,
    epsilon: "NumberLike | None" = None,
) -> Theorem:
    """Find the published theorem that speaks of a system, and decide its hypotheses in exact arithmetic.

    The numbered theorems are those of Hadjisavvas, Lara, Marcavillaca and Vuong (arXiv 2506.15632), for strongly
    quasiconvex functions. docs/mathematics.md states them all, with our constants.

    Args:
        system: A flow or a method. It is recognised by its coefficients, however it was written.
        function_class: The functions in question, which give the constants gamma, kappa and L.
        name: Which theorem to use. The default is the first of these that covers the system: "Theorem 5" (a flow
            with constant friction and Hessian damping), "the r/t theorem" (a flow with friction r/t, on convex
            functions), "Theorem 13" (heavy ball and gradient descent) and "Theorem 17" (Nesterov's method).
        eta: A free constant of the theorem on Nesterov's method, above 1. The default gives the best factor.
        epsilon: Its other free constant, above 0. The default gives the best factor.

    Returns:
        A `Theorem`, with the energy, and with either its factor and rate or the hypotheses that fail.

    Raises:
        TypeError: If an argument is of the wrong kind, or the theorem has no `eta` or `epsilon` to be given.
        ValueError: If no theorem, or not the one named, covers the system.

    Example:
        >>> import flows, lyapunov
        >>> function_class = lyapunov.StronglyQuasiconvex(0.5, kappa=0.5)
        >>> bound = lyapunov.theorem(flows.hessian_damped(0.8, 0.2), function_class)
        >>> bound.name, bound.applies, bound.rate
        ('Theorem 5', True, 0.16)
    """
    if not isinstance(function_class, FunctionClass):
        raise TypeError(f"function_class must be a FunctionClass, got {wrong_argument(function_class)}")
    if not isinstance(system, Flow | Runnable):
        raise TypeError(f"system must be a Flow or a Method, got {wrong_argument(system)}")
    if name is not None and name not in _THEOREMS:
        raise ValueError(f"name must be one of {list(_THEOREMS)}, got {name!r}")
    free = {
        symbol: rational(number(value, symbol.name, positive=True))
        for symbol, value in ((symbols.eta, eta), (symbols.epsilon, epsilon))
        if value is not None
    }

    for key in _THEOREMS if name is None else [name]:
        case = _THEOREMS[key].apply(system, function_class, {**constants_of(function_class), **free})
        if case is None:
            continue
        title = case.formulation.title
        if free and case.formulation is not THEOREM_17:
            raise TypeError(f'{title} has no free constants; leave out eta and epsilon, or pass name="Theorem 17"')
        failed = case.formulation.unmet(function_class, case.values)
        factor, rate = (None, None) if failed else _promise(case)
        return Theorem(key, tuple(failed), Energy(case.energy, name=f"the energy of {title}"), factor, rate, title)

    refusal = "no theorem covers" if name is None else f"{_THEOREMS[name].title} does not cover"
    raise ValueError(f"{refusal} {system.name}; use certify or check")


class _Case(NamedTuple):
    """A theorem with the numbers of one system and one class."""

    formulation: Formulation
    values: Values
    energy: sympy.Expr


def _promise(case: _Case) -> tuple[float, float]:
    """The factor, rounded up, and the rate, rounded down."""
    formulation = case.formulation
    if formulation.factor is not None:
        exact = formulation.evaluate(formulation.factor, case.values)
        factor = float(exact) if rational(float(exact)) >= exact else math.nextafter(float(exact), math.inf)
        return factor, -math.log(factor) * (1 - 1e-15)
    exact = formulation.evaluate(formulation.rate, case.values)
    rate = float(exact) if rational(float(exact)) <= exact else math.nextafter(float(exact), 0)
    return min(math.nextafter(math.exp(-rate), math.inf), 1.0), rate


def _constant_friction(system: Flow | Runnable, function_class: FunctionClass, given: Values) -> _Case | None:
    flow = as_damped_flow(system)
    if flow is None or flow.r != 0:
        return None
    values = {**given, **flow.values()}
    return _Case(THEOREM_5, values, THEOREM_5.evaluate(THEOREM_5.energy, {symbols.kappa: sympy.S.Zero, **values}))


def _vanishing_friction(system: Flow | Runnable, function_class: FunctionClass, given: Values) -> _Case | None:
    flow = as_damped_flow(system)
    if flow is None or flow.alpha != 0:
        return None
    return _Case(R_OVER_T_THEOREM, flow.values(), vanishing_energy(flow))


def _heavy_ball(system: Flow | Runnable, function_class: FunctionClass, given: Values) -> _Case | None:
    method = as_heavy_ball(system)
    if method is None:
        return None
    formulation = THEOREM_13 if method.momentum or method.correction else THEOREM_13_WITHOUT_INERTIA
    return _Case(formulation, {**given, **method.values()}, heavy_ball_energy(method))


def _nesterov(system: Flow | Runnable, function_class: FunctionClass, given: Values) -> _Case | None:
    method = as_nesterov(system)
    if method is None:
        return None
    values: Values = {**given, **method.values()}
    # The weights of the energy exist once the hypotheses that are free of epsilon hold.
    without_epsilon = {symbol: value for symbol, value in values.items() if symbol != symbols.epsilon}
    if THEOREM_17.unmet(function_class, without_epsilon, so_far=True):
        return _Case(THEOREM_17, without_epsilon, nesterov_stand_in_energy(values))
    values = with_free_constants(values)
    return _Case(THEOREM_17, values, THEOREM_17.evaluate(THEOREM_17.energy, values))


class _Entry(NamedTuple):
    title: str
    apply: Callable[[Flow | Runnable, FunctionClass, Values], _Case | None]  # None if it is about other systems


_THEOREMS = {
    "Theorem 5": _Entry(THEOREM_5.title, _constant_friction),
    "the r/t theorem": _Entry(R_OVER_T_THEOREM.title, _vanishing_friction),
    "Theorem 13": _Entry(THEOREM_13.title, _heavy_ball),
    "Theorem 17": _Entry(THEOREM_17.title, _nesterov),
}
