"""The order of a scheme, measured."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from flows.flow import Flow
from flows.parameters import count, number
from flows.plotting import axes, literal

from .comparison import compare, flat_points
from .deriving import derive
from .method import Method
from .scheme import Scheme

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RTOL = 1e-13


class Order(float):
    """The slope of log error against log h, with the measurements `hs` and `errors` behind it."""

    hs: np.ndarray
    errors: np.ndarray

    @property
    def order(self) -> float:
        return float(self)

    def plot(self, ax: "Axes | None" = None, label: str = "", **style: Any) -> "Axes":
        ax = axes(ax)
        name = f"{literal(label)}: " if label else ""
        ax.loglog(self.hs, self.errors, **({"marker": "o", "label": f"{name}slope {self:.2f}"} | style))
        ax.set(xlabel="h", ylabel="largest error")
        ax.set_xticks(self.hs, [f"{h:.3g}" for h in self.hs])
        ax.set_xticks([], minor=True)
        ax.legend()
        return ax


def convergence_order(
    flow: Flow,
    scheme: Scheme,
    f: Callable[..., Any],
    x0: Any,
    t1: float = 1.0,
    *,
    steps: Sequence[int] = (16, 32, 64, 128),
    t0: float | None = None,
    against: Callable[[Method], Flow] | None = None,
    args: Any = (),
    v0: Any = None,
) -> Order:
    """Cover the time up to `t1` in each number of `steps`, and fit the slope through the three finest usable runs.

    `against` gives the flow to compare a derived method with, such as `modified_flow`. The default is `flow`.
    """
    span = number(t1 - (t0 or 0), "t1 − t0", positive=True)
    counts = sorted({count(n, "each entry of steps", minimum=1) for n in steps})
    hs, errors, usable = span / np.array(counts, float), np.empty(len(counts)), []
    for i, (n, h) in enumerate(zip(counts, hs, strict=True)):
        method = derive(flow, scheme, h, t0)
        gap = compare(method, f, x0, n, flow=against and against(method), args=args, v0=v0, rtol=_RTOL)
        errors[i] = gap.max_error
        if 30 * _RTOL * np.abs(flat_points(gap.path)).max() < gap.max_error < np.inf:
            usable.append(i)
    if len(usable) < 2:
        raise ValueError(
            f"no slope can be fitted: the errors {errors} at h = {hs} are at rounding level or infinite; "
            "choose other steps, or another start"
        )
    order = Order(np.polyfit(np.log(hs[usable[-3:]]), np.log(errors[usable[-3:]]), 1)[0])
    order.hs, order.errors = hs, errors
    return order
