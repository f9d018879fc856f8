"""Optimizers as differential equations: write one, and simulate it on any JAX objective."""

from typing import TYPE_CHECKING

from flows.exports import lazy_exports

if TYPE_CHECKING:
    from . import metrics, problems
    from .catalogue import (
        arc,
        cubic_quasi_newton,
        gradient_flow,
        heavy_ball,
        hessian_damped,
        newton_flow,
        vanishing_damping,
    )
    from .flow import Flow
    from .simulation import simulate
    from .status import Status
    from .sweep_result import Sweep
    from .sweeping import sweep
    from .trajectory import Trajectory
    from .vocabulary import Vector, dgrad, dot, gap, grad, hess, metric, norm, t, v0, x, x0, x_star
else:
    __getattr__, __dir__, __all__ = lazy_exports(__name__)
