"""Contraction as an assertion, for test suites."""

from typing import Any

import lyapunov
from discretize.method import Method
from flows.flow import Flow


def assert_contracts(subject: Any, *arguments: Any, **options: Any) -> Any:
    """`certify(method_or_flow, function_class, ...)` or `check(trajectory, energy, ...)`, which must succeed.

    Every option of those is passed on, such as `bound=`, and for a proof `t0=` and `for_all=`. "undecided" fails too.
    Returns the certificate or the report.
    """
    __tracebackhide__ = True  # pytest then points at the caller
    # Looked up on the package, which loads only the side that is needed.
    decide: Any = lyapunov.certify if isinstance(subject, Flow | Method) else lyapunov.check
    outcome = decide(subject, *arguments, **options)
    if not outcome:
        raise AssertionError(repr(outcome))
    return outcome
