# The public names. `__init__.py` loads each on first use, and `as` tells type checkers that it is exported.
from . import metrics as metrics, problems as problems
from .catalogue import (
    arc as arc,
    cubic_quasi_newton as cubic_quasi_newton,
    gradient_flow as gradient_flow,
    heavy_ball as heavy_ball,
    hessian_damped as hessian_damped,
    newton_flow as newton_flow,
    vanishing_damping as vanishing_damping,
)
from .flow import Flow as Flow
from .integration.simulation import simulate as simulate
from .language.vocabulary import (
    Vector as Vector,
    dgrad as dgrad,
    dot as dot,
    gap as gap,
    grad as grad,
    hess as hess,
    metric as metric,
    norm as norm,
    t as t,
    v0 as v0,
    x as x,
    x0 as x0,
    x_star as x_star,
)
from .status import Status as Status
from .sweeps.result import Sweep as Sweep
from .sweeps.sweeping import sweep as sweep
from .trajectory import Trajectory as Trajectory
