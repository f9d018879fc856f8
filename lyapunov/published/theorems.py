"""The published contraction theorems for the inertial family, with hypotheses decided in exact arithmetic."""

import math
from dataclasses import dataclass
from typing import Any

import sympy

from discretize.method import Method
from flows.flow import Flow, wrong_argument
from flows.language.parameters import rational
from flows.language.printing import display, latex, prose

from ..classes import FunctionClass
from ..energy import Energy
from .for_flows import theorem_5, theorem_r_over_t
from .for_methods import theorem_13, theorem_17
from .hypotheses import Constants
from .recognition import Damping, as_damped_flow, as_heavy_ball, as_nesterov


@dataclass(frozen=True, repr=False)
class Theorem:
    """What a theorem says about one system on one class. `factor` and `rate` are None unless it applies."""

    name: str
    failed: tuple[str, ...]  # each hypothesis that does not hold, with its numbers
    energy: Energy
    factor: float | None
    rate: float | None

    @property
    def applies(self) -> bool:
        return not self.failed

    def __bool__(self) -> bool:
        return self.applies

    def _verdict(self) -> list[str]:
        if self.applies:
            return [f"{self.name} applies: factor {self.factor:.9g}, rate {self.rate:.6g}"]
        return [f"{self.name} does not apply:", *(f"  needs {hypothesis}" for hypothesis in self.failed)]

    def __repr__(self) -> str:
        return "\n".join(self._verdict())

    def _repr_latex_(self) -> str:
        assert self.energy.expression is not None
        return display(*map(prose, self._verdict()), f"E = {latex(self.energy.expression)}")


def theorem(system: Flow | Method, function_class: FunctionClass, *, name: str | None = None, **free: Any) -> Theorem:
    """The theorem that speaks of this system: "Theorem 5", "Theorem 13", "Theorem 17" or "the r/t theorem".

    Theorem 17 chooses its free constants `eta` and `epsilon` for the best factor, unless they are given.
    """
    if not isinstance(function_class, FunctionClass):
        raise TypeError(f"function_class must be a FunctionClass, got {wrong_argument(function_class)}")
    if not hasattr(system, "name"):
        raise TypeError(f"system must be a Flow or a Method, got {wrong_argument(system)}")
    if name is not None and name not in _THEOREMS:
        raise ValueError(f"name must be one of {list(_THEOREMS)}, got {name!r}")
    for title in _THEOREMS if name is None else [name]:
        recognise, apply = _THEOREMS[title]
        if (numbers := recognise(system)) is not None:
            failed, energy, decay = apply(numbers, Constants.of(function_class), **free)
            promise = (None, None) if failed else _round_safely(decay, per_step=isinstance(system, Method))
            return Theorem(title, tuple(failed), Energy(energy, name=f"the energy of {title}"), *promise)
    raise ValueError(
        f"{name or 'no theorem'} {'does not cover' if name else 'covers'} {system.name}; use certify or check"
    )


def _round_safely(decay: sympy.Rational, per_step: bool) -> tuple[float, float]:
    """(factor, rate) from an exact factor per step, or from an exact rate."""
    value = float(decay)
    if per_step:
        factor = value if rational(value) >= decay else math.nextafter(value, math.inf)
        return factor, -math.log(factor) * (1 - 1e-15)
    rate = value if rational(value) <= decay else math.nextafter(value, 0)
    return min(math.nextafter(math.exp(-rate), math.inf), 1.0), rate


def _with_constant_friction(system: Any) -> Damping | None:
    flow = as_damped_flow(system)
    return flow if flow is not None and flow.r == 0 else None


def _with_vanishing_friction(system: Any) -> Damping | None:
    flow = as_damped_flow(system)
    return flow if flow is not None and flow.alpha == 0 else None


_THEOREMS: dict[str, Any] = {
    "Theorem 5": (_with_constant_friction, theorem_5),
    "the r/t theorem": (_with_vanishing_friction, theorem_r_over_t),
    "Theorem 13": (as_heavy_ball, theorem_13),
    "Theorem 17": (as_nesterov, theorem_17),
}
