"""From what a user passes as `metric=` to a metric."""

from typing import Any

from ..flow import wrong_argument
from .base import Metric
from .given import Fixed, Function
from .hessian import Hessian
from .sampled import FROM_PAIRS, Sampled

NAMED: dict[str, Metric] = {"hessian": Hessian(), **FROM_PAIRS} | {
    f"sampled_{name}": Sampled(metric) for name, metric in FROM_PAIRS.items()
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


def read_metric(metric: Any) -> Metric | None:
    """As `as_metric`, where there may be none."""
    return None if metric is None else as_metric(metric)


def short_name(metric: Metric) -> str:
    """How a metric appears in the repr of a method."""
    same = (name for name, named in NAMED.items() if type(named) is type(metric) and named == metric)
    return next(map(repr, same), repr(metric))
