"""Ways to turn a flow into an iteration. `Differences` and `runge_kutta` make new ones."""

from ..sequences import h, k, xs
from .base import Scheme
from .differences import Differences
from .exact_solution import ExactSolution
from .tableaus import RungeKutta, Tableau, runge_kutta

__all__ = [
    "Differences",
    "RungeKutta",
    "Scheme",
    "Tableau",
    "exact",
    "explicit_euler",
    "implicit_euler",
    "implicit_friction",
    "look_ahead",
    "rk4",
    "runge_kutta",
    "semi_implicit",
]

explicit_euler = runge_kutta(([[0]], [1]), name="explicit_euler")
implicit_euler = runge_kutta(([[1]], [1]), name="implicit_euler")
rk4 = runge_kutta(
    ([[], ["1/2"], ["0", "1/2"], ["0", "0", "1"]], ["1/6", "1/3", "1/3", "1/6"]),
    name="rk4",
)

semi_implicit = Differences(velocity=(xs[k] - xs[k - 1]) / h, name="semi_implicit")
implicit_friction = Differences(velocity=(xs[k + 1] - xs[k]) / h, name="implicit_friction")
look_ahead = Differences(velocity=(xs[k] - xs[k - 1]) / h, look_ahead=True, name="look_ahead")

exact = ExactSolution()
