"""Optimizers as differential equations: write one, and simulate it on any JAX objective."""

from typing import TYPE_CHECKING

from .language.exports import lazy_exports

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
    from .integration.simulation import simulate
    from .language.vocabulary import Vector, dgrad, dot, gap, grad, hess, metric, norm, t, v0, x, x0, x_star
    from .status import Status
    from .sweeps.result import Sweep
    from .sweeps.sweeping import sweep
    from .trajectory import Trajectory
else:
    __getattr__, __dir__, __all__ = lazy_exports(__name__)
