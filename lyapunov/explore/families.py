"""Methods or flows as a function of their parameters."""

import inspect
import numbers
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import sympy

from discretize.method import Method
from flows.flow import Flow
from flows.language.vocabulary import Vector

from ..classes import FunctionClass
from ..energy import Energy
from ..proofs.certificate import Certificate
from ..proofs.certifying import certify
from ..proofs.translation.parameters import Real

Factory = Method | Flow | Callable[..., Method | Flow]
# A parameter of a family, or an argument of `certify`.
Option: TypeAlias = Real | str | sympy.Rel | Energy | Sequence[Real] | np.ndarray

_OF_CERTIFY = ("factor", "rate", "energy", "bound", "t0")


class Family:
    """A function such as `discretize.heavy_ball`, or one method or flow whose numbers are to be changed.

    Of the keywords that are `given`, those that the family does not take and `certify` does go to `certify`.
    """

    def __init__(self, family: Factory, given: Mapping[str, Option]) -> None:
        self.values: dict[str, Real] = {}  # the numbers that an instance came with, or a function's defaults
        self.build: Callable[..., Method | Flow]
        if isinstance(family, Method | Flow):
            self.build = family.with_params
            self.values = {symbol.name: c for symbol, c in family.params.items() if not isinstance(symbol, Vector)}
            known = numeric = list(self.values)
        elif callable(family):
            self.build = family
            parameters = inspect.signature(family).parameters.values()
            named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
            bound = family.keywords if isinstance(family, partial) else {}
            known = [p.name for p in named]
            numeric = [p.name for p in named if p.name not in bound and (p.default is p.empty or _is_number(p.default))]
            self.values = {p.name: p.default for p in named if _is_number(p.default)}
        else:
            raise TypeError(f"family must be a method, a flow or a function that makes one, got {family!r}")
        if stray := [name for name in given if name not in (*known, *_OF_CERTIFY)]:
            raise ValueError(f"there is no parameter {stray[0]!r}; the parameters are {known}")
        self.free = [name for name in numeric if name not in given]
        self.claim: dict[str, Any] = {name: value for name, value in given.items() if name not in known}
        self.fixed = {name: value for name, value in given.items() if name in known}

    def member(self, params: Mapping[str, Real]) -> Method | Flow:
        return self.build(**{**self.fixed, **params})

    def certify(self, params: Mapping[str, Real], function_class: FunctionClass) -> Certificate:
        return certify(self.member(params), function_class, **self.claim)


def strength(certificate: Certificate) -> tuple[float, int, float]:
    """Orders certified claims: by the rate, then by the exponent, then by the constant."""
    if certificate.exponent is None:
        return float(certificate.rate or 0), 0, 0.0
    return 0.0, certificate.exponent, -float("inf" if certificate.constant is None else certificate.constant)


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)
