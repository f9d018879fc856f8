"""From what a user passes as `metric=` to a metric."""

from typing import Any

from ..flow import wrong_argument
from .base import Metric
from .bfgs import BFGS
from .given import Fixed, Function
from .hessian import Hessian
from .limited import LBFGS, LSR1
from .sampled import Sampled

_SECANT = {"bfgs": BFGS(), "lbfgs": LBFGS(), "lsr1": LSR1()}
NAMED: dict[str, Metric] = {"hessian": Hessian(), **_SECANT} | {
    f"sampled_{name}": Sampled(metric) for name, metric in _SECANT.items()
}


def as_metric(metric: Any) -> Metric:
    """A metric from its name, a matrix, a function of x, or itself."""
    if isinstance(metric, Metric):
        return metric
    if isinstance(metric, str):
        if metric not in NAMED:
            raise ValueError(f"there is no metric {metric!r}; the names are {list(NAMED)}")
        return NAMED[metric]
    if isinstance(metric, type):
        raise TypeError(f"metric must be a name, a matrix, a function or a Metric, got {wrong_argument(metric)}")
    return Function(metric) if callable(metric) else Fixed(metric)


def short_name(metric: Metric) -> str:
    """How a metric appears in the repr of a method."""
    same = (name for name, named in NAMED.items() if type(named) is type(metric) and named == metric)
    return next(map(repr, same), repr(metric))
