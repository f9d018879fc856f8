"""From a flow to an iteration: derive it, run it, and compare the two."""

from typing import TYPE_CHECKING

from flows.language.exports import lazy_exports

if TYPE_CHECKING:
    from . import quasi_newton, schemes
    from .adapters.optax_adapter import as_optax
    from .adapters.scipy_adapter import as_scipy
    from .analysis.modified import modified_flow
    from .deriving import derive
    from .execution.comparison import Comparison, compare
    from .execution.convergence import convergence_order
    from .execution.minimizing import Result, minimize
    from .execution.running import run
    from .method import Method
    from .presets import ceqn, gradient_descent, heavy_ball, nesterov, triple_momentum
    from .quasi_newton import adaptive_ceqn, arc_bfgs, robust_bfgs
    from .sequences import h, k, xs
else:
    __getattr__, __dir__, __all__ = lazy_exports(__name__)
