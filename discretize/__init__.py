"""From a flow to an iteration: derive it, run it, and compare the two."""

from typing import TYPE_CHECKING

from flows.exports import lazy_exports

if TYPE_CHECKING:
    from . import quasi_newton, schemes
    from .comparison import Comparison, compare
    from .convergence import convergence_order
    from .deriving import derive
    from .method import Method
    from .minimizing import Result, minimize
    from .modified import modified_flow
    from .optax_adapter import as_optax
    from .presets import ceqn, gradient_descent, heavy_ball, nesterov, triple_momentum
    from .quasi_newton import adaptive_ceqn, arc_bfgs, robust_bfgs
    from .running import run
    from .scipy_adapter import as_scipy
    from .sequences import h, k, xs
else:
    __getattr__, __dir__, __all__ = lazy_exports(__name__)
