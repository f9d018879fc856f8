"""Random functions and a plain NumPy evaluation of energies, to test certificates without the code that made them."""

import numpy as np
import sympy

import lyapunov
from flows import dot, gap, grad, norm, x_star


class Member:
    """An even function of one variable, with its minimum 0 at 0 and a piecewise linear gradient."""

    def __init__(self, random, convex, pieces=6):
        self.knots = np.concatenate([[0], np.cumsum(random.uniform(0.2, 1, pieces)), [1e9]])
        low = random.uniform(0.05, 0.5)
        self.curvatures = random.choice([low, 1.0], pieces + 1)
        self.curvatures[[0, -1]] = low, 1.0
        if not convex:  # the gradient dips, by at most half of what it has gained
            self.curvatures[2] = -min(
                1, 0.5 * (self.curvatures * np.diff(self.knots))[:2].sum() / np.diff(self.knots)[2]
            )
        widths = np.diff(self.knots)
        self.slopes = np.concatenate([[0], np.cumsum(self.curvatures * widths)])
        self.heights = np.concatenate([[0], np.cumsum((self.slopes[1:] + self.slopes[:-1]) / 2 * widths)])

    def grad(self, x):
        return np.sign(x) * np.interp(np.abs(x), self.knots, self.slopes)

    def gap(self, x):
        j = np.searchsorted(self.knots, np.abs(x), side="right") - 1
        return self.heights[j] + (self.slopes[j] + np.abs(self.grad(x))) / 2 * (np.abs(x) - self.knots[j])

    def smallest_class(self, name):
        """The class of this kind that only just holds the function."""
        x = np.concatenate([self.knots[1:], np.geomspace(1e-2, 1e4, 20000)])
        g, F = self.grad(x), self.gap(x)
        if name == "convex":
            return lyapunov.StronglyConvex(self.curvatures.min(), 1)
        if name == "PL":
            return lyapunov.PolyakLojasiewicz(0.9999 * np.min(g**2 / (2 * F)), 1)
        if name == "quasiconvex":
            return lyapunov.StronglyQuasiconvex(0.9999 * np.min(g / x), 1)
        kappa = 0.5 * np.min(g * x / F)
        return lyapunov.QuasarConvex(kappa, 0.9999 * np.min(2 * (g * x / kappa - F) / x**2), 1)


def evaluate(expression, values, member):
    """An energy for arrays of one-dimensional states."""
    known = {**values, x_star: 0.0}
    rules = {grad: member.grad, gap: member.gap, dot: np.multiply, norm: np.abs, sympy.Pow: np.power}

    def walk(node):
        if node not in known:
            arguments = [walk(argument) for argument in node.args]
            if node.is_Rational:
                known[node] = float(node)
            elif node.is_Add:
                known[node] = sum(arguments)
            else:
                known[node] = (
                    np.prod(np.broadcast_arrays(*arguments), axis=0) if node.is_Mul else rules[type(node)](*arguments)
                )
        return known[node]

    return walk(expression)
