"""What every scheme provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import sympy

from flows.language.first_order import FirstOrderForm
from flows.language.vocabulary import t

from ..sequences import k, t0
from .worked_steps import WorkedSteps


class Discretized(NamedTuple):
    equations: Sequence[tuple[sympy.Indexed | None, sympy.Expr]]  # (what it defines, residual)
    start: Mapping[sympy.Indexed, sympy.Expr]  # entries of the state at k = 0, in x0 and v0
    derivation: WorkedSteps


class Scheme(ABC):
    """A rule that turns a flow's equation into equations between iterates.

    A subclass sets `name`, defines `discretize` and is hashable, since derivations are cached.

    Example:
        >>> import discretize, flows
        >>> from discretize import schemes
        >>> class Doubled(schemes.Scheme):
        ...     name = "doubled"
        ...
        ...     def discretize(self, equation, form, step):
        ...         return schemes.explicit_euler.discretize(equation, form, 2 * step)
        >>> discretize.derive(flows.gradient_flow(), Doubled(), h=0.1)
        gradient_flow/doubled(h=0.1): x[k + 1] = x[k] - 2*h*grad(x[k])
    """

    name: str

    @abstractmethod
    def discretize(self, equation: sympy.Expr, form: FirstOrderForm, step: sympy.Symbol) -> Discretized:
        """The equations of iteration k, which begins at the time t0 + k·step.

        Args:
            equation: The flow's expression, which equals zero.
            form: The flow as a first-order system.
            step: The symbol of the step.

        Returns:
            The equations, each with the entry that it defines, the state at k = 0, and the algebra to show.

        Raises:
            ValueError: If the scheme does not apply to this flow.
        """

    def __repr__(self) -> str:
        return f"schemes.{self.name}"


def state_sequences(form: FirstOrderForm) -> tuple[list[sympy.IndexedBase], dict[sympy.Indexed, sympy.Expr]]:
    """One sequence for each variable of the first-order form, and where they start."""
    sequences = [sympy.IndexedBase(variable.name) for variable in form.state]
    return sequences, {y[k]: begin.xreplace({t: t0}) for y, begin in zip(sequences, form.start, strict=True)}
