"""The order of a scheme, measured."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from flows.display.plotting import axes, literal
from flows.flow import Flow
from flows.language.parameters import count, number
from flows.numeric.arrays import ObjectiveFunction, PyTree

from ..deriving import derive
from ..method import Method
from ..schemes.base import Scheme
from .comparison import compare, flat_points

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RTOL = 1e-13
_DOUBLINGS = 7  # of the number of steps, at most, if the slope has not settled
_STEADY, _TOLERABLE = 0.1, 0.4  # differences between the slopes of successive pairs of runs


class _Measurement(NamedTuple):
    h: float
    error: float
    resolved: bool  # the error is above that of the flow's own solution
    follows: bool  # the error is less than a tenth of the extent of the path


class Order(float):
    """The slope of log error against log h, with the measurements `hs` and `errors` behind it."""

    hs: np.ndarray
    errors: np.ndarray

    @property
    def order(self) -> float:
        """The slope as a plain float."""
        return float(self)

    def plot(self, ax: "Axes | None" = None, label: str | None = None, **style: Any) -> "Axes":
        """Draw the errors against h, on logarithmic axes.

        Args:
            ax: The matplotlib axes to draw on. The default is a new figure.
            label: A name to put before the slope in the legend.
            **style: Options for `Axes.loglog`.

        Returns:
            The axes.
        """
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
    f: ObjectiveFunction,
    x0: PyTree,
    t1: float = 1.0,
    *,
    steps: Sequence[int] = (16, 32, 64, 128),
    t0: float | None = None,
    against: Callable[[Method], Flow] | None = None,
    args: PyTree = (),
    v0: PyTree | None = None,
) -> Order:
    """Measure the order p of a scheme, for which the largest distance from the iterates to the flow falls like h**p.

    The slope is fitted through the three finest usable runs. Unstable or coarse runs do not show the order, so h is
    halved further, up to seven times, until the error falls at a steady slope.

    Args:
        flow: The flow to discretise.
        scheme: One of `discretize.schemes`.
        f: The objective `f(x, *args)`, written with `jax.numpy`, which returns one real number.
        x0: The start: a number, an array or a pytree of arrays.
        t1: The time at which each run ends.
        steps: The numbers of steps in which to get there. At least two must differ.
        t0: The time of the first iterate, as for `derive`.
        against: Gives the flow to compare a derived method with, such as `modified_flow`. The default is `flow`.
        args: Further arguments of f. Anything but a tuple is one argument.
        v0: The starting velocity, shaped like x0. The default is rest.

    Returns:
        The order, as a float that also has the measurements `hs` and `errors`, and `plot()`.

    Raises:
        ValueError: If the flow does not reach t1, or the errors are at rounding level or fall at no steady slope.

    Example:
        >>> import discretize, flows
        >>> euler = discretize.schemes.explicit_euler
        >>> round(discretize.convergence_order(flows.gradient_flow(), euler, lambda x: x**2 / 2, 1.0), 1)
        1.0
    """
    span = number(t1 - (t0 or 0), "t1 − t0", positive=True)
    counts = sorted({count(n, "each entry of steps", minimum=1) for n in steps})
    if len(counts) < 2:
        raise ValueError(f"no slope can be fitted to fewer than two different numbers of steps, got steps={steps!r}")

    def measure(n: int) -> _Measurement:
        method = derive(flow, scheme, span / n, t0)
        reference = None if against is None else against(method)
        gap = compare(method, f, x0, n, flow=reference, args=args, v0=v0, rtol=_RTOL)
        if gap.run.success and not gap.path.success:
            raise ValueError(f"no slope can be fitted: the flow did not reach t1 = {t1} ({gap.path.status})")
        points = flat_points(gap.path)
        resolved = gap.max_error > 30 * _RTOL * np.abs(points).max()
        follows = gap.max_error < np.linalg.norm(np.ptp(points, axis=0)) / 10
        return _Measurement(float(span / n), gap.max_error, bool(resolved), bool(follows))

    runs = [measure(n) for n in counts]
    for doubling in range(1, _DOUBLINGS + 1):
        if _slope(runs, _STEADY) is not None or not runs[-1].resolved:
            break
        runs.append(measure(counts[-1] * 2**doubling))

    hs, errors = np.array([(run.h, run.error) for run in runs]).T
    if (slope := _slope(runs, _TOLERABLE)) is None:
        raise ValueError(
            f"no slope can be fitted: the errors {errors} at h = {hs} are at rounding level, come from unstable runs "
            "or fall at no steady rate; choose other steps, or another start"
        )
    order = Order(slope)
    order.hs, order.errors = hs, errors
    return order


def _slope(runs: list[_Measurement], agreement: float) -> float | None:
    """The slope through the three finest runs above rounding, if they are stable and lie on a line."""
    finest = [run for run in runs if run.resolved][-3:]
    # Two runs always lie on a line. They must do only where a third would be lost in rounding.
    if len(finest) < (3 if runs[-1].resolved else 2) or not all(run.follows for run in finest):
        return None
    hs, errors = np.log([(run.h, run.error) for run in finest]).T
    slopes = np.diff(errors) / np.diff(hs)
    return float(np.polyfit(hs, errors, 1)[0]) if np.ptp(slopes) <= agreement else None
