"""Any method as a `method=` for `scipy.optimize.minimize`."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult, OptimizeWarning

from flows.compiling import compiled
from flows.objective import read_problem
from flows.parameters import count, number
from flows.precision import double_precision
from flows.status import Status

from .host_function import HostFunction, call_host, registered
from .method import Method
from .minimizing import begin, proceed
from .stepper import Solver
from .stepping import make_stepper, require_method

_begin, _proceed = compiled()(begin), compiled()(proceed)

# As SciPy's BFGS numbers them. Every other failure is its 2, "precision loss".
_SCIPY_STATUS = {Status.CONVERGED: 0, Status.MAX_STEPS: 1, Status.BAD_START: 3, Status.LEFT_DOMAIN: 3}


def as_scipy(method: Method | Solver) -> Callable[..., OptimizeResult]:
    """For `scipy.optimize.minimize(fun, x0, method=as_scipy(m))`. `fun` may use NumPy only.

    Options: `gtol` (default `tol`, else 1e-5) and `maxiter` (default 10,000). Bounds and constraints are refused.
    """
    require_method(method)

    @double_precision
    def solve(
        fun: Callable[..., Any],
        x0: Any,
        args: Any = (),
        *,
        jac: Any = None,
        hess: Any = None,
        hessp: Any = None,
        bounds: Any = None,
        constraints: Any = (),
        callback: Callable[..., Any] | None = None,
        tol: float | None = None,
        gtol: float | None = None,
        maxiter: int | None = None,
        disp: bool = False,
        **unknown: Any,
    ) -> OptimizeResult:
        if bounds is not None or constraints:
            given = "bounds" if bounds is not None else "constraints"
            raise ValueError(f"{method.name} is unconstrained and would ignore the {given}; use L-BFGS-B or SLSQP")
        if unknown:
            warnings.warn(f"Unknown solver options: {', '.join(unknown)}", OptimizeWarning, stacklevel=4)
        gtol = float(number(next(value for value in (gtol, tol, 1e-5) if value is not None), "gtol", minimum=0))
        steps = 10_000 if maxiter is None else count(int(min(maxiter, 2**31 - 1)), "maxiter")
        host = HostFunction(fun, jac, hess, hessp, args if isinstance(args, tuple) else (args,))
        result = _drive(method, host, np.ravel(x0), gtol, steps, callback)
        if disp:
            print(result.message)
        return result

    return solve


def _drive(
    method: Method | Solver, host: HostFunction, x0: np.ndarray, gtol: float, steps: int, callback: Any
) -> OptimizeResult:
    wants_result = callback is not None and set(inspect.signature(callback).parameters) == {"intermediate_result"}
    with registered(host) as handle:
        objective, start = read_problem(call_host, x0, handle)
        stepper = make_stepper(method, objective.layout, needs_gradient=True)
        descent, reported, stopped = _begin(stepper, objective, start, gtol, steps), 0, False
        while True:
            iterate = descent.iterate
            status = Status.from_code(np.asarray(iterate.code).item())
            if host.error is not None:
                raise host.error
            if callback is not None and int(descent.steps) > reported:
                reported, x = reported + 1, np.array(iterate.x)
                try:
                    callback(
                        intermediate_result=OptimizeResult(x=x, fun=float(iterate.value))
                    ) if wants_result else callback(x)
                except StopIteration:
                    stopped = True
            if stopped or status is not Status.RUNNING:
                break
            descent = _proceed(stepper, objective, descent, gtol, steps)
    x, value = np.array(iterate.x), float(iterate.value)
    code, message = _SCIPY_STATUS.get(status, 2), str(status)
    if stopped:
        code, message = 99, "`callback` raised `StopIteration`."
    elif code == 0 and (error := host.gradient_error(x, value)) > gtol:
        code, message = 2, f"rounding in fun leaves the differenced gradient uncertain by {error:.1e}; pass jac"
    fields = {"x": x, "fun": value, "jac": np.array(iterate.gradient), "nit": int(descent.steps)}
    return OptimizeResult(**fields, **host.calls, status=code, success=code == 0, message=message)
