"""From the option `solver=` to something that can take a step."""

import diffrax

from ..._xla.diffrax_internals import with_tolerances
from ...flow import wrong_argument
from ..control import max_norm
from ..settings import Settings
from .explicit import Tsitouras
from .stiff import Rodas

UNLESS_STIFF = "explicit unless stiff"  # the first half of "auto", for callers that deal with Status.STIFF themselves

Choice = str | diffrax.AbstractSolver


def check_solver(solver: object, fixed_step: bool) -> None:
    if isinstance(solver, diffrax.AbstractSolver):
        name = type(solver).__name__
        if solver.term_structure not in (diffrax.AbstractTerm, diffrax.ODETerm):
            raise ValueError(
                f"the solver {name} needs an equation that is split into several terms, and a flow has one; "
                "use solver='stiff', or a solver such as diffrax.Kvaerno5() or diffrax.Dopri8()"
            )
        if not fixed_step and not isinstance(solver, diffrax.AbstractAdaptiveSolver):
            raise ValueError(f"the solver {name} cannot choose its own steps; pass dt=")
    elif not isinstance(solver, str) or solver not in ("auto", "explicit", "stiff", UNLESS_STIFF):
        raise TypeError(f"solver must be 'auto', 'explicit', 'stiff' or a diffrax solver, got {wrong_argument(solver)}")


def make_solver(choice: Choice, settings: Settings) -> diffrax.AbstractSolver:
    if isinstance(choice, str):
        return Rodas(settings.rtol) if choice == "stiff" else Tsitouras()
    return with_tolerances(choice, settings.rtol, settings.atol, max_norm)


def damps_growth(solver: diffrax.AbstractSolver) -> bool:
    """Whether a long step can turn a growing mode into a decaying one."""
    if isinstance(solver, diffrax.AbstractWrappedSolver):
        return damps_growth(solver.solver)
    return isinstance(solver, Rodas | diffrax.AbstractImplicitSolver)
