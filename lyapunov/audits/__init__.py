"""What `check` adds for the quasi-Newton methods: their per-step tests, and what their theory assumes."""

import numpy as np

from discretize.quasi_newton import ArcSearch
from flows.numeric.arrays import RealLike
from flows.numeric.precision import double_precision
from flows.trajectory import Trajectory

from .arc import ArcAudit, audit_arc_search
from .base import Audit, Test
from .cubic import CubicAudit, audit_cubic, is_cubic

__all__ = ["ArcAudit", "Audit", "CubicAudit", "Test", "audit"]


@double_precision
def audit(trajectory: Trajectory, x_star: np.ndarray, f_star: float, **options: RealLike | None) -> Audit | None:
    """The audit of a run of CEQN or of an arc search, which `check` gives as `report.audit`.

    Args:
        trajectory: The result of `discretize.run`.
        x_star: The minimiser, as a flat vector.
        f_star: f there.
        **options: For CEQN, `self_concordance` is the constant Ls that its rate bound needs.

    Returns:
        A `CubicAudit` or an `ArcAudit`, and None for any other method or a flow.

    Raises:
        ValueError: The run did not keep every iterate.
        TypeError: An option is unknown.
    """
    origin = trajectory.origin
    if origin is None or not (isinstance(origin.system, ArcSearch) or is_cubic(origin.system)):
        return None
    if origin.every != 1 or not origin.states:
        raise ValueError("an audit needs every iterate; run again without every= and keep=")
    known = () if isinstance(origin.system, ArcSearch) else ("self_concordance",)
    if unknown := options.keys() - known:
        raise TypeError(f"check of {origin.system.name} takes no argument {unknown.pop()!r}")
    with np.errstate(all="ignore"):
        if isinstance(origin.system, ArcSearch):
            return audit_arc_search(origin, trajectory.details, f_star)
        return audit_cubic(origin, trajectory.details, x_star, f_star, **options)
