"""A candidate Lyapunov function."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Self, TypeAlias

import sympy

from discretize.sequences import scalar_symbols, unify
from flows.language.algebra import Kind, parse, require
from flows.language.kinds_of_values import GivenParams
from flows.language.parameters import bind, substitute
from flows.language.printing import display, latex, text
from flows.language.vocabulary import t, x0, x_star

if TYPE_CHECKING:
    import jax

    from flows.numeric.arrays import PyTree


class State(NamedTuple):
    """What an energy written as a function receives. Points and vectors are shaped like x0.

    Attributes:
        x: The point.
        gap: f(x) − f*.
        gradient: ∇f(x).
        velocity: x' for a flow, and (x − previous)/h for a method.
        x_star: The minimiser.
        t: The time.
        previous: The iterate before. This and what follows are None along a flow.
        previous_gradient: ∇f there.
        k: The number of the iterate.

    Example:
        >>> import discretize, lyapunov
        >>> def distance(state: lyapunov.State):
        ...     return (state.x - state.x_star) ** 2
        >>> run = discretize.run(discretize.gradient_descent(0.5), lambda x: x**2 / 2, 1.0, steps=2)
        >>> lyapunov.check(run, distance).energies.round(6).tolist()
        [1.0, 0.25, 0.0625]
    """

    x: "PyTree"
    gap: "jax.Array"
    gradient: "PyTree"
    velocity: "PyTree"
    x_star: "PyTree"
    t: "jax.Array"
    previous: "PyTree | None" = None
    previous_gradient: "PyTree | None" = None
    k: "jax.Array | None" = None


EnergyFunction: TypeAlias = Callable[[State], "jax.typing.ArrayLike"]


class Energy:
    """A scalar that should shrink along a flow or a run.

    Args:
        energy: An expression in `gap`, `grad`, `dot`, `norm` and `x_star`: over `x`, `x.diff(t)` and `t` for a flow,
            and over `xs[k]`, `xs[k - 1]`, the method's other sequences and `k` for a method. For `check` it may also
            be a JAX function of one `lyapunov.State`.
        params: A value for each symbol of the expression. By default they stay symbols, for `for_all`.
        name: What reports call it.

    Raises:
        ValueError: The expression is no scalar, or `params` does not fit it.

    Example:
        >>> import lyapunov
        >>> from flows import gap, t, x
        >>> lyapunov.Energy(t * gap(x), name="weighted")
        weighted: t*gap(x)
    """

    def __init__(
        self,
        energy: sympy.Expr | EnergyFunction,
        params: GivenParams | None = None,
        *,
        name: str | None = None,
    ) -> None:
        self.expression: sympy.Expr | None = None  # with exact numbers in place of the parameters
        self.function: EnergyFunction | None = None
        if callable(energy) and not isinstance(energy, sympy.Basic):
            if params:
                raise ValueError("params belong to a symbolic energy; let the function hold its own numbers")
            self.function = energy
        else:
            expression = unify(parse(energy, "energy"))
            require(expression, Kind.SCALAR, "an energy")
            symbols = scalar_symbols(expression) - {t, x0, x_star}
            self.expression = substitute(expression, bind(symbols, params))
        self.name = name

    @classmethod
    def from_exact(cls, expression: sympy.Expr) -> Self:
        """An `expression` that the library built itself, which needs no checks and has no limit on its size."""
        energy = cls(sympy.S.Zero)
        energy.expression = expression
        return energy

    def _rounded(self) -> sympy.Expr:
        assert self.expression is not None
        long = (number for number in self.expression.atoms(sympy.Rational) if max(abs(number.p), number.q) > 9999)
        return self.expression.xreplace({number: sympy.Float(number, 6) for number in long})

    def __repr__(self) -> str:
        formula = getattr(self.function, "__name__", "a function") if self.function else text(self._rounded())
        return formula if self.name is None else f"{self.name}: {formula}"

    def _repr_latex_(self) -> str | None:
        return None if self.function else display(f"V = {latex(self._rounded())}")


EnergyLike: TypeAlias = Energy | sympy.Expr | EnergyFunction


def as_energy(energy: EnergyLike) -> Energy:
    return energy if isinstance(energy, Energy) else Energy(energy)
