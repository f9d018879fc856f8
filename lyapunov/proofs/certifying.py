"""Proving a claim about a method or a flow, and loading a proof."""

import os

import numpy as np
import sympy

from discretize.method import Method
from flows.flow import Flow

from ..classes import FunctionClass
from ..energy import Energy, as_energy
from .certificate import Certificate
from .deciding import decide
from .exact.resting import SINGULAR_START, can_start
from .exact.sampling import changes_with_time, constant, system_at, typical_values
from .formats import files
from .kernel.coefficients import TIME
from .kernel.statement import InvalidProof
from .refute.failures import NO_STEP, lower_level
from .refute.modes import slowest_mode
from .translation.members import class_facts
from .translation.parameters import ForAll, Real
from .translation.questions import Question, refuse_extremes


def certify(
    system: Method | Flow,
    function_class: FunctionClass,
    *,
    factor: Real | None = None,
    rate: Real | None = None,
    energy: Energy | sympy.Expr | None = None,
    bound: sympy.Rel | None = None,
    t0: Real | None = None,
    for_all: ForAll | None = None,
) -> Certificate:
    """Prove a bound on a method or a flow, exactly, for every function in the class and for all time.

    With no claim it proves the strongest kind that it can: the best factor, else the largest power of 1/t or 1/k (up
    to 4) with the least constant, else a finite sum of squared gradients.

    Args:
        system: A method or a flow whose coefficients are rational in k or t and in the symbols of `for_all`.
        function_class: The functions f that the claim is about.
        factor: Claims that an energy shrinks by this factor in each step or unit of time. 1 means: it never rises.
        rate: The same claim as −log(factor).
        energy: The energy V that the claim is about. It may depend on k or t. By default one is searched for.
        bound: An inequality to prove, such as `gap(x) <= C * norm(x0 - x_star)**2 / t**2`. `C` is minimised.
        t0: The time at which a flow starts from rest, 0 by default.
        for_all: Maps each symbol to its range: a pair for an open interval, or a `sympy.Interval`. An end may use
            the symbols before it. There are at most 5 symbols, and a coefficient has at most the degree 24.

    Returns:
        A `Certificate`, which is true only if the claim is "certified". "refuted" comes with a counterexample to
        run, and "undecided" with a reason.

    Raises:
        ValueError: If the system, the energy or the bound is of a form that proofs cannot speak about, or the class
            is empty.

    >>> import discretize, flows, lyapunov
    >>> lyapunov.certify(flows.vanishing_damping(3), lyapunov.Convex()).exponent
    2
    >>> lyapunov.certify(discretize.gradient_descent(0.1), lyapunov.StronglyConvex(1, 10), factor=0.8).status
    'refuted'
    """
    written = None if energy is None else as_energy(energy)
    with np.errstate(all="ignore"):  # a search that overflows just fails
        return decide(Question(system, function_class, factor, rate, written, bound, t0, for_all))


def load(path: str | os.PathLike[str]) -> Certificate:
    """The certificate in a file that `Certificate.save` wrote, verified again. Nothing in the file is evaluated.

    Args:
        path: A proof file of version 1 or 2.

    Raises:
        InvalidProof: With the reason, if the file holds no proof or its proof is wrong.

    >>> import discretize, lyapunov, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "proof.json")
    ...     lyapunov.certify(discretize.gradient_descent(1), lyapunov.Convex(1)).save(path)
    ...     lyapunov.load(path).exponent
    1
    """
    equations, function_class, parameters, proof = files.read(path)
    try:
        facts = class_facts(function_class, parameters)
        refuse_extremes(equations, facts)
    except ValueError as error:
        raise InvalidProof(str(error)) from None
    certificate = Certificate(None, function_class, equations, parameters, None, proof)
    if not can_start(equations):
        raise InvalidProof(SINGULAR_START)
    # What holds along every run is empty if there are no runs.
    values = typical_values(equations.parameters)
    members = class_facts(function_class.at(parameters.at(values))) if values else facts
    frozen = system_at(equations, values | {TIME: constant(system_at(equations, values).t0) + 1})
    if (mode := slowest_mode(frozen, members.intervals)) is None:
        raise InvalidProof(NO_STEP)
    if values or changes_with_time(equations):
        return certificate
    return certificate.with_lower_level(lower_level(equations, facts, mode))
