"""Any method as a `method=` for `scipy.optimize.minimize`."""

import functools
import inspect
import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult, OptimizeWarning

from flows._xla.compiling import compiled
from flows.language.parameters import count, number
from flows.numeric.objective import Objective, read_problem
from flows.numeric.precision import double_precision
from flows.status import Status

from ..execution.interface import Solver, Stepper
from ..execution.minimizing import Descent, begin, proceed
from ..execution.recurrence_stepper import make_stepper, require_method
from ..method import Method
from .host_function import Derivative, HostFunction, call_host, registered
from .inverse_hessian import inverse_hessian

_begin, _proceed = compiled()(begin), compiled()(proceed)

# As SciPy's BFGS numbers them. Every other failure is its 2, "precision loss".
_SCIPY_STATUS = {Status.CONVERGED: 0, Status.MAX_STEPS: 1, Status.BAD_START: 3, Status.LEFT_DOMAIN: 3}
# The endings that a poor differenced gradient can bring about.
_DOUBTFUL = {Status.CONVERGED, Status.SEARCH_FAILED, Status.BAD_START, Status.LEFT_DOMAIN, Status.NOT_POSITIVE_DEFINITE}
_MOST_DOUBTS = 5
_OTHER_FUNCTION = (
    "fun gives another value in float64, where it was minimised, as when it draws from jax.random; "
    "draw the numbers outside fun, or give the draw a dtype"
)


def as_scipy(method: Method | Solver) -> Callable[..., OptimizeResult]:
    """A method in the form that `scipy.optimize.minimize` takes as `method=`. The objective may use NumPy only.

    The options are `gtol` (default `tol`, else 1e-5), `maxiter` (default 10,000), `disp`, and `eps`, the step of the
    central differences that stand in for a missing `jac` (by default it follows the scale and the noise of `fun`). A
    differenced gradient is a success only if it is within `gtol` with its error.

    Args:
        method: A `Method`, or a solver such as `arc_bfgs()`.

    Returns:
        A function for SciPy to call, which returns an `OptimizeResult` with the status codes of SciPy's BFGS.

    Raises:
        TypeError: If `method` is no method.
        ValueError: From `scipy.optimize.minimize`, if that is given bounds or constraints.

    Example:
        >>> import discretize, scipy.optimize
        >>> method = discretize.as_scipy(discretize.gradient_descent(0.25))
        >>> result = scipy.optimize.minimize(lambda x: (x[0] - 3) ** 2, [0.0], method=method)
        >>> result.success, result.x.round(4).tolist()
        (True, [3.0])
    """
    require_method(method)
    return functools.partial(_solve, method)


def _solve(
    method: Method | Solver,
    fun: Callable[..., ArrayLike],
    x0: ArrayLike,
    args: object = (),
    *,
    jac: Derivative = None,
    hess: Derivative = None,
    hessp: Derivative = None,
    bounds: object = None,
    constraints: object = (),
    callback: Callable[..., object] | None = None,
    tol: float | None = None,
    gtol: float | None = None,
    maxiter: int | None = None,
    eps: ArrayLike | None = None,
    disp: bool = False,
    **unknown: object,
) -> OptimizeResult:
    if bounds is not None or constraints:
        given = "bounds" if bounds is not None else "constraints"
        raise ValueError(f"{method.name} is unconstrained and would ignore the {given}; use L-BFGS-B or SLSQP")
    if unknown:
        warnings.warn(f"Unknown solver options: {', '.join(unknown)}", OptimizeWarning, stacklevel=3)
    gtol = float(number(next(value for value in (gtol, tol, 1e-5) if value is not None), "gtol", minimum=0))
    steps = 10_000 if maxiter is None else count(int(min(maxiter, 2**31 - 1)), "maxiter")
    x0 = np.ravel(x0)
    host = HostFunction(fun, jac, hess, hessp, args if isinstance(args, tuple) else (args,), _widths(eps, x0.size))
    result = _descend(method, host, x0, gtol, steps, callback)
    if result.status == 0 and host.depends_on_precision(result.x, result.fun):
        result.status, result.message = 2, _OTHER_FUNCTION
    result.update(host.calls, success=result.status == 0)
    if disp:
        print(result.message)
    return result


@double_precision
def _descend(
    method: Method | Solver,
    host: HostFunction,
    x0: np.ndarray,
    gtol: float,
    max_steps: int,
    callback: Callable[..., object] | None,
) -> OptimizeResult:
    with registered(host) as handle:
        objective, start = read_problem(call_host, x0, handle)
        stepper = make_stepper(method, objective.layout, needs_gradient=True)
        descent, status, message = _Driver(stepper, objective, host, max_steps, callback).solve(start, gtol)
    end = descent.iterate
    result = OptimizeResult(x=np.array(end.x), fun=float(end.value), jac=np.array(end.gradient), nit=int(descent.steps))
    result.update(status=status, message=message)
    if (inverse := inverse_hessian(method, end)) is not None:
        result.hess_inv = inverse
    return result


def _widths(eps: ArrayLike | None, size: int) -> np.ndarray | None:
    if eps is None:
        return None
    widths = np.array([float(number(width, "eps", positive=True)) for width in np.ravel(eps)])
    if widths.size not in (1, size):
        raise ValueError(f"eps must be one number, or one for each of the {size} variables, got {widths.size}")
    return np.broadcast_to(widths, size)


def _status(descent: Descent) -> Status:
    return Status.from_code(np.asarray(descent.iterate.code).item())


def _with(descent: Descent, **changes: np.ndarray | np.int32) -> Descent:
    return descent._replace(iterate=descent.iterate._replace(**changes))  # type: ignore[arg-type]


class _Driver:
    """Takes the steps one by one, so that the callback and the user's exceptions come between them."""

    def __init__(
        self,
        stepper: Stepper,
        objective: Objective,
        host: HostFunction,
        max_steps: int,
        callback: Callable[..., object] | None,
    ) -> None:
        self.stepper, self.objective, self.host, self.max_steps = stepper, objective, host, max_steps
        self.callback, self.stopped = callback, False
        arguments = set() if callback is None else set(inspect.signature(callback).parameters)
        self.wants_result = arguments == {"intermediate_result"}

    def solve(self, x0: np.ndarray, gtol: float) -> tuple[Descent, int, str]:
        """Where the descent ends, with SciPy's status and message."""
        descent = self._finish(_begin(self.stepper, self.objective, x0, gtol, self.max_steps), gtol)
        for doubts in range(1, _MOST_DOUBTS + 1):
            if not self._is_doubtful(descent):
                break
            gradient, errors = self.host.doubt_gradient(np.array(descent.iterate.x), gtol)
            error = float(errors.max())
            if (np.abs(gradient) + errors).max() <= gtol:
                return _with(descent, gradient=gradient), 0, str(Status.CONVERGED)
            further = self._go_further(descent, gradient, error, gtol) if doubts < _MOST_DOUBTS else None
            if further is not None:
                descent = further
                continue
            descent = _with(descent, gradient=gradient)
            if _status(descent) is Status.CONVERGED or np.abs(gradient).max() <= gtol + error < np.inf:
                found = f"{np.abs(gradient).max():.1e} ± {error:.1e}"
                return descent, 2, f"differences of fun give the gradient {found}, not within gtol; pass jac"
            break
        if self.stopped:
            return descent, 99, "`callback` raised `StopIteration`."
        return descent, _SCIPY_STATUS.get(_status(descent), 2), str(_status(descent))

    def _go_further(self, descent: Descent, gradient: np.ndarray, error: float, gtol: float) -> Descent | None:
        """Where the descent ends if it goes on with this better gradient, or None if that gains nothing."""
        if not np.isfinite(error):
            return None
        # Aim low enough to leave room for the error, but no lower than can be told from it.
        goal = max(gtol - 2 * error, (gtol - error) / 2) if error < gtol else error
        further = self._finish(self._resume(descent, gradient, goal), goal)
        got_further = further.steps > descent.steps or _status(further) is Status.MAX_STEPS
        return further if got_further or _status(descent) is Status.BAD_START else None

    def _is_doubtful(self, descent: Descent) -> bool:
        ended = not self.stopped and _status(descent) in _DOUBTFUL
        return ended and self.host.is_differenced and bool(np.isfinite(float(descent.iterate.value)))

    def _resume(self, descent: Descent, gradient: np.ndarray, gtol: float) -> Descent:
        """Go on with a better gradient. What the method remembers is kept only if the last one was nearly right."""
        was_right = _status(descent) is Status.CONVERGED and np.abs(gradient - descent.iterate.gradient).max() <= gtol
        if was_right and descent.steps < self.max_steps:
            return _with(descent, gradient=gradient, code=np.int32(Status.RUNNING.code))
        remaining = self.max_steps - int(descent.steps)
        fresh = _begin(self.stepper, self.objective, np.array(descent.iterate.x), gtol, remaining)
        return fresh._replace(steps=descent.steps)

    def _finish(self, descent: Descent, gtol: float) -> Descent:
        reported = int(descent.steps)
        while True:
            status = _status(descent)  # waits for the step, and so for any exception in it
            if self.host.error is not None:
                raise self.host.error
            if self.callback is not None and int(descent.steps) > reported:
                reported += 1
                self._report(self.callback, descent)
            if self.stopped or status is not Status.RUNNING:
                return descent
            descent = _proceed(self.stepper, self.objective, descent, gtol, self.max_steps)

    def _report(self, callback: Callable[..., object], descent: Descent) -> None:
        x = np.array(descent.iterate.x)
        try:
            if self.wants_result:
                callback(intermediate_result=OptimizeResult(x=x, fun=float(descent.iterate.value)))
            else:
                callback(x)
        except StopIteration:
            self.stopped = True
