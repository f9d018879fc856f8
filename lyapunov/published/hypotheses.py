"""The constants that a theorem takes from a class, and how it words a hypothesis that fails."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import sympy

from ..classes import Convex, FunctionClass, StronglyConvex, StronglyQuasiconvex


@dataclass(frozen=True)
class Constants:
    """What a class gives the theorems. None stands for a constant that it does not give."""

    gamma: Any
    L: Any
    kappa: Any
    convex: bool

    @classmethod
    def of(cls, function_class: FunctionClass) -> "Constants":
        L = function_class.constants.get("L")
        L = None if sympy.oo == L else L
        if isinstance(function_class, StronglyQuasiconvex):
            return cls(function_class.gamma, L, function_class.kappa or function_class.best_kappa, False)
        if isinstance(function_class, StronglyConvex):
            return cls(function_class.mu, L, sympy.S.One, True)
        return cls(None, L, None, isinstance(function_class, Convex))

    def missing(self, *names: str) -> list[str]:
        wanted = {
            "gamma": "a strongly quasiconvex class, but this one has no gamma",
            "L": "a finite L, but the class has none",
            "kappa": "assumption (23), but the class has neither kappa nor a finite L",
        }
        return [wanted[name] for name in names if getattr(self, name) is None]


def unmet(*hypotheses: tuple[Any, str, Mapping[str, Any]]) -> list[str]:
    return [
        f"{statement}, but " + " and ".join(f"{name} = {float(value):.6g}" for name, value in numbers.items())
        for holds, statement, numbers in hypotheses
        if not holds
    ]


Outcome = tuple[list[str], sympy.Expr, Any]  # the failed hypotheses, the energy, and the exact factor or rate
