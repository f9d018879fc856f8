"""Contraction as an assertion, for test suites."""

from typing import TYPE_CHECKING, Any, cast

import lyapunov
from discretize.method import Method
from flows.flow import Flow

from .classes import FunctionClass
from .energy import EnergyLike

if TYPE_CHECKING:
    from collections.abc import Callable

    from flows.trajectory import Trajectory

    from .checks.report import Report
    from .proofs.certificate import Certificate


def assert_contracts(
    subject: "Method | Flow | Trajectory", *arguments: FunctionClass | EnergyLike | None, **options: Any
) -> "Certificate | Report":
    """`certify` for a method or a flow, or `check` for a trajectory, which must succeed.

    Args:
        subject: The method, flow or trajectory.
        *arguments: The function class for `certify`, or the energy for `check`.
        **options: Their keywords, such as `factor=` or `bound=`, and for a proof `t0=` and `for_all=`.

    Returns:
        The certificate or the report.

    Raises:
        AssertionError: With the whole answer, if the claim fails or is "undecided".

    Example:
        >>> import discretize, lyapunov
        >>> method = discretize.gradient_descent(0.1)
        >>> lyapunov.assert_contracts(method, lyapunov.StronglyConvex(1, 10), factor=0.82).status
        'certified'
    """
    __tracebackhide__ = True  # pytest then points at the caller
    # Looked up on the package, which loads only the side that is needed.
    decide = lyapunov.certify if isinstance(subject, Flow | Method) else lyapunov.check
    outcome = cast("Callable[..., Certificate | Report]", decide)(subject, *arguments, **options)
    if not outcome:
        raise AssertionError(repr(outcome))
    return outcome
