"""AutoLyap, given the matrices that its user has to derive by hand."""

import math
import warnings

import numpy as np
from autolyap import IterationDependent, IterationIndependent, SolverOptions, algorithms, problemclass
from autolyap.problemclass.base import _FunctionInterpolationCondition
from autolyap.problemclass.indices import _InterpolationIndices
from scipy.optimize import minimize

_CLARABEL = SolverOptions(backend="cvxpy", cvxpy_solver="CLARABEL")
_LINEAR = IterationIndependent.LinearConvergence


class _CorrectedHeavyBall(algorithms.Algorithm):
    """In its smallest form, x and correction·g − momentum·x of the step before, so the peer's program is small."""

    def __init__(self, step, momentum, correction):
        super().__init__(2, 1, [1], [1], [])
        self.numbers = step, momentum, correction

    def get_ABCD(self, k):
        step, momentum, correction = self.numbers
        a, b = [[1 + momentum, 1], [-momentum, 0]], [[-step - correction], [correction]]
        return np.array(a, float), np.array(b, float), np.array([[1.0, 0.0]]), np.zeros((1, 1))


class _StronglyQuasiconvex(_FunctionInterpolationCondition):
    """The same inequalities at one point as ours. The peer wants each as "≤ 0" in (y, y*, g, g*) and (f, f*)."""

    def __init__(self, gamma, L):
        self.gamma, self.L = gamma, L

    def get_data(self):
        e, g = np.array([1.0, -1, 0, 0]), np.array([0.0, 0, 1, 0])
        ee, gg, eg = np.outer(e, e), np.outer(g, g), (np.outer(e, g) + np.outer(g, e)) / 2
        gamma, L = self.gamma, self.L
        rows = [(gamma / 2 * ee - eg, 0), (gamma / 4 * ee, -1), (-gg, gamma**2 / (2 * L)), (-eg, gamma / L)]
        rows.append((gg / (2 * L), -1))
        return [(m, np.array([c, -c], float), False, _InterpolationIndices("r1!=star")) for m, c in rows]


def method(name, mu, L, step, momentum, correction):
    if name == "gradient_descent":
        return algorithms.GradientMethod(step)
    if name == "triple_momentum":
        return algorithms.TripleMomentum(mu, L)
    if name == "nesterov":
        return algorithms.GradientNesterovMomentum(step, momentum)
    return _CorrectedHeavyBall(step, momentum, correction) if correction else algorithms.HeavyBallMethod(step, momentum)


def strongly_convex(mu, L):
    return problemclass.InclusionProblem([problemclass.SmoothStronglyConvex(mu, L)])


def strongly_quasiconvex(gamma, L):
    return problemclass.InclusionProblem([[problemclass.Smooth(L), _StronglyQuasiconvex(gamma, L)]])


def _call(search, algorithm, problem, **options):
    P, p, T, t = _LINEAR.get_parameters_distance_to_solution(algorithm)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # cvxpy's "solution may be inaccurate"
        return search(problem, algorithm, P, T, p=p, t=t, solver_options=_CLARABEL, verbosity=0, **options)


def factor(algorithm, problem):
    """By bisection with the default flags. None if it finds no factor below 1."""
    found = _call(_LINEAR.bisection_search_rho, algorithm, problem, tol=1e-6)["rho"]
    return found if found is not None and found < 1 else None


def confirms(algorithm, problem, claimed):
    """The nearest that the peer has to verifying: one solve at the claimed factor."""
    return _call(IterationIndependent.search_lyapunov, algorithm, problem, rho=claimed)["status"] == "feasible"


def nesterov_constant(steps):
    """C in f − f* ≤ C·|x0 − x*|² after so many steps of Nesterov's method, by a chain of energies."""
    algorithm = algorithms.NesterovFastGradientMethod(1.0)
    problem = problemclass.InclusionProblem([problemclass.SmoothConvex(1.0)])
    Q_0, q_0 = IterationDependent.get_parameters_distance_to_solution(algorithm, 0, i=1, j=2)
    Q_K, q_K = IterationDependent.get_parameters_function_value_suboptimality(algorithm, steps, j=2)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = IterationDependent.search_lyapunov(
            problem, algorithm, steps, Q_0, Q_K, q_0=q_0, q_K=q_K, solver_options=_CLARABEL, verbosity=0
        )
    return found["c_K"]


def tune(problem, L, target, most):
    """Nelder–Mead on the heavy ball's three parameters. It stops early once it reaches the target."""

    def height(point):
        step, momentum, correction = point
        return (step > 0 and factor(_CorrectedHeavyBall(step / L, momentum, correction / L), problem)) or 1.0

    def stop_at_target(intermediate_result):
        if intermediate_result.fun <= target:
            raise StopIteration

    start = np.array([1.0, 0.3, 0.1])
    options = {"initial_simplex": np.vstack([start, start + 0.2 * np.eye(3)]), "maxfev": most, "fatol": 1e-6}
    found = minimize(height, start, method="Nelder-Mead", callback=stop_at_target, options=options)
    return found.fun if found.fun < 1 else math.nan
