"""The parameters with the best certified factor, or with the least constant in a bound."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from discretize.method import Method
from flows.display.progress import progress
from flows.flow import Flow
from flows.language.parameters import count, number

from ..classes import FunctionClass
from ..proofs.certificate import Certificate
from ..proofs.translation.parameters import Real
from .families import Factory, Family, Option
from .landscapes import Landscape, landscape_of


@dataclass(frozen=True, repr=False)
class Tuned:
    """The result of `tune`: the best free `params`, and their `certificate`. It is true if that is.

    >>> import discretize, lyapunov
    >>> best = lyapunov.tune(discretize.gradient_descent, lyapunov.StronglyConvex(1, 3))
    >>> round(best.params["step"], 3), bool(best)
    (0.5, True)
    """

    params: dict[str, float]
    certificate: Certificate

    @property
    def method(self) -> Method | Flow:
        """The best method, or the best flow."""
        assert self.certificate.system is not None
        return self.certificate.system

    flow = method

    def __bool__(self) -> bool:
        return bool(self.certificate)

    def __repr__(self) -> str:
        return f"Tuned({', '.join(self.params)}), {self.certificate!r}"


def tune(
    family: Factory,
    function_class: FunctionClass,
    /,
    *,
    start: Mapping[str, Real] | None = None,
    max_evaluations: int = 1500,
    **fixed: Option,
) -> Tuned:
    """Search a family for its best certified factor or, where there is no factor, for the least constant of a bound.

    The search is local and deterministic. Whatever it ends on is certified like any other system, so the result is
    proved, though not proved to be the best.

    Args:
        family: A function such as `discretize.heavy_ball`, or one method or flow whose numbers are to vary.
        function_class: The functions f that the claim is about.
        start: A value for each free parameter. By default the search begins at the best of many samples.
        max_evaluations: About how many programs may be solved.
        fixed: Parameters to hold fixed, and `bound=` (with `C`), `energy=` or `t0=` as for `certify`.

    Returns:
        A `Tuned`, which is false if nothing could be certified.

    Raises:
        ValueError: If a keyword is unknown, no parameter is free, or the family is outside the scope of `certify`.

    >>> import discretize, lyapunov
    >>> best = lyapunov.tune(discretize.gradient_descent, lyapunov.StronglyConvex(1, 3))
    >>> round(best.certificate.factor, 4)
    0.25
    """
    members = Family(family, fixed)
    if not members.free:
        raise ValueError("every parameter is fixed, so there is nothing to tune; use certify")
    if start is not None and set(start) != set(members.free):
        raise ValueError(f"start must give just the free parameters {members.free}, got {list(start)}")
    given = None if start is None else np.array([float(number(start[name], name)) for name in members.free])
    with progress(total=count(max_evaluations, "max_evaluations", minimum=1), description="tune") as bar:
        landscape = landscape_of(members, function_class, bar.update)
        begin = landscape.best_start(given)
        if landscape.system(begin) is None:
            raise landscape.refusal or ValueError("the start does not make a system")
        best = _descend(landscape, begin, max_evaluations)
    params = landscape.params(best, landscape.digits)
    return Tuned(params, members.certify(params, function_class))


def _descend(landscape: Landscape, values: np.ndarray, budget: int) -> np.ndarray:
    """Nelder–Mead, begun again until that gains nothing: the best factor lies in a crease, where it stalls."""
    units, height, size = landscape.units(values), landscape(values), len(values)
    for lap in range(1, 12):
        if landscape.evaluations >= budget:
            break
        simplex = np.vstack([np.zeros(size), np.eye(size) * (1 if lap == 1 else 0.05 * (-1) ** (lap + 1))])
        tolerance = landscape.tolerance * abs(height)
        options = {
            "initial_simplex": simplex,
            "xatol": 1e-3 * size**2,  # with more parameters some direction is flat, and not worth pinning down
            "fatol": tolerance,
            "maxfev": min(70 * size, budget - landscape.evaluations),
        }
        found = minimize(
            lambda u, at=values: landscape(at + units * u), simplex[0], method="Nelder-Mead", options=options
        )
        gain, height, values = height - found.fun, found.fun, values + units * found.x
        if gain <= 3 * tolerance:
            break
    return values
