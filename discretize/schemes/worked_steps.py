"""The record of how an iteration was obtained."""

from collections.abc import Iterator
from dataclasses import dataclass

import sympy

from flows.language.printing import display, latex, prose, text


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
        return "\n".join(f"{remark}:" + "".join(f"\n    {text(e)}" for e in equations) for remark, equations in self)

    def _repr_latex_(self) -> str:
        blocks = ([prose(f"{remark}:"), *(rf"\quad {latex(e)}" for e in equations)] for remark, equations in self)
        return display(*(line for block in blocks for line in block))


def equal(left: sympy.Expr, right: sympy.Expr | int = 0) -> sympy.Equality:
    return sympy.Eq(left, right, evaluate=False)
