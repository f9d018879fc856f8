"""The symbols in which the theorems are stated. They have no signs, so SymPy takes no hypothesis for granted."""

from collections.abc import Mapping
from typing import TypeAlias

import sympy

gamma, kappa, L = sympy.symbols("gamma kappa L", real=True)  # of the class
alpha, r, beta = sympy.symbols("alpha r beta", real=True)  # of a flow; see `Damping`
step, momentum, correction = sympy.symbols("step momentum correction", real=True)  # of a method; see `Inertia`
eta, epsilon = sympy.symbols("eta epsilon", real=True)  # free, in the theorem on Nesterov's method

Values: TypeAlias = Mapping[sympy.Symbol, sympy.Expr]
