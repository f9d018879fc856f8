# The public names. `__init__.py` loads each on first use, and `as` tells type checkers that it is exported.
from . import quasi_newton as quasi_newton, schemes as schemes
from .adapters.optax_adapter import as_optax as as_optax
from .adapters.scipy_adapter import as_scipy as as_scipy
from .analysis.modified import modified_flow as modified_flow
from .deriving import derive as derive
from .execution.comparison import Comparison as Comparison, compare as compare
from .execution.convergence import convergence_order as convergence_order
from .execution.minimizing import Result as Result, minimize as minimize
from .execution.running import run as run
from .method import Method as Method
from .presets import (
    ceqn as ceqn,
    gradient_descent as gradient_descent,
    heavy_ball as heavy_ball,
    nesterov as nesterov,
    triple_momentum as triple_momentum,
)
from .quasi_newton import adaptive_ceqn as adaptive_ceqn, arc_bfgs as arc_bfgs, robust_bfgs as robust_bfgs
from .sequences import h as h, k as k, xs as xs
