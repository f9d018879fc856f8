"""From what a user passes as `metric=` to a metric."""

from collections.abc import Callable
from typing import TypeAlias

from jax.typing import ArrayLike

from ..flow import wrong_argument
from ..numeric.arrays import PyTree
from .base import Metric
from .given import Fixed, Function, MatrixLike
from .hessian import Hessian
from .sampled import FROM_PAIRS, Sampled

MetricLike: TypeAlias = Metric | str | MatrixLike | Callable[[PyTree], ArrayLike]

NAMED: dict[str, Metric] = {"hessian": Hessian(), **FROM_PAIRS} | {
    f"sampled_{name}": Sampled(metric) for name, metric in FROM_PAIRS.items()
}


def as_metric(metric: MetricLike) -> Metric:
    """The `Metric` that a `metric=` argument stands for.

    Args:
        metric: A `Metric`; a matrix, as for `Fixed`; a function of x, as for `Function`; or one of the names
            "hessian", "bfgs", "lbfgs", "lsr1", "sampled_bfgs", "sampled_lbfgs" and "sampled_lsr1".

    Returns:
        The metric, with its default settings if it was named.

    Raises:
        TypeError: It is none of these.
        ValueError: The name is unknown, or the matrix is not symmetric and positive definite.

    Example:
        >>> as_metric("lsr1")
        LSR1()
    """
    if isinstance(metric, Metric):
        return metric
    if isinstance(metric, str):
        if metric not in NAMED:
            raise ValueError(f"there is no metric {metric!r}; the names are {list(NAMED)}")
        return NAMED[metric]
    if isinstance(metric, type):
        raise TypeError(f"metric must be a name, a matrix, a function or a Metric, got {wrong_argument(metric)}")
    return Function(metric) if callable(metric) else Fixed(metric)


def read_metric(metric: MetricLike | None) -> Metric | None:
    """As `as_metric`, where there may be none."""
    return None if metric is None else as_metric(metric)


def short_name(metric: Metric) -> str:
    """How a metric appears in the repr of a method."""
    same = (name for name, named in NAMED.items() if type(named) is type(metric) and named == metric)
    return next(map(repr, same), repr(metric))
