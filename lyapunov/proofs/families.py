"""Methods or flows as a function of their parameters."""

import inspect
from collections.abc import Mapping
from functools import partial
from numbers import Real
from typing import Any

from discretize.method import Method
from flows.flow import Flow
from flows.language.vocabulary import Vector


class Family:
    """A function such as `discretize.heavy_ball`, or one method or flow whose numbers are to be changed."""

    def __init__(self, family: Any, given: Mapping[str, Any]) -> None:
        self.values: dict[str, Any] = {}  # the numbers that an instance came with
        if isinstance(family, Method | Flow):
            self.build = family.with_params
            self.values = {
                symbol.name: value for symbol, value in family.params.items() if not isinstance(symbol, Vector)
            }
            known = numeric = list(self.values)
        elif callable(family):
            self.build = family
            parameters = inspect.signature(family).parameters.values()
            named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
            bound = family.keywords if isinstance(family, partial) else {}
            known = [p.name for p in named]
            numeric = [p.name for p in named if p.name not in bound and (p.default is p.empty or _is_number(p.default))]
        else:
            raise TypeError(f"family must be a method, a flow or a function that makes one, got {family!r}")
        if stray := [name for name in given if name not in known]:
            raise ValueError(f"there is no parameter {stray[0]!r}; the parameters are {known}")
        self.free = [name for name in numeric if name not in given]


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
