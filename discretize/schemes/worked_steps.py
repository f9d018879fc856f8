"""The record of how an iteration was obtained."""

from collections.abc import Iterator
from dataclasses import dataclass

import sympy

from flows.language.printing import display, latex, prose, shortened, text


@dataclass(frozen=True)
class WorkedSteps:
    """Steps of algebra, each a remark and the equations that it leads to."""

    steps: tuple[tuple[str, tuple[sympy.Equality, ...]], ...] = ()

    def then(self, remark: str, *equations: sympy.Equality) -> "WorkedSteps":
        return WorkedSteps((*self.steps, (remark, equations)))

    def __iter__(self) -> Iterator[tuple[str, tuple[sympy.Equality, ...]]]:
        return iter(self.steps)

    def __len__(self) -> int:
        return len(self.steps)

    def __repr__(self) -> str:
        blocks = ([f"{remark}:", *(f"    {text(_shown(e))}" for e in equations)] for remark, equations in self)
        return "\n".join(line for block in blocks for line in block)

    def _repr_latex_(self) -> str:
        lines = []
        for remark, equations in self:
            lines += [prose(f"{remark}:"), *(rf"\quad {latex(_shown(equation))}" for equation in equations)]
        return display(*lines)


def _shown(equation: sympy.Equality) -> sympy.Equality:
    return equal(shortened(equation.lhs), shortened(equation.rhs))


def equal(left: sympy.Expr, right: sympy.Expr | int = 0) -> sympy.Equality:
    return sympy.Eq(left, right, evaluate=False)
