"""Untuned adaptive CEQN against SciPy and scikit-learn on logistic regression: `python -m benchmarks.logistic DATA`.

DATA is a folder with the LIBSVM files a9a and mushrooms. Each solver runs until no entry of the gradient exceeds 1e-8.
"""

import argparse
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.optimize
from sklearn.linear_model import LogisticRegression

import discretize
from flows.problems import logistic_regression
from flows.problems.libsvm import read_libsvm

from .harness import Row, once, side_by_side

GTOL, L2 = 1e-8, 1e-4


class _Peers:
    def __init__(self, features: Any, labels: np.ndarray) -> None:
        self.features, self.transposed = features, features.T
        self.signs = np.where(labels == labels.max(), 1.0, -1.0)

    def value_and_grad(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        margins = self.signs * (self.features @ x)
        small = np.exp(-np.abs(margins))
        wrong = np.where(margins > 0, small, 1) / (1 + small)
        value = np.mean(np.log1p(small) + np.maximum(-margins, 0)) + L2 / 2 * x @ x
        return value, L2 * x - self.transposed @ (self.signs * wrong) / margins.size

    def lbfgsb(self, x0: np.ndarray) -> np.ndarray:
        options = {"gtol": GTOL, "ftol": 0}
        return scipy.optimize.minimize(self.value_and_grad, x0, jac=True, method="L-BFGS-B", options=options).x

    def newton_cholesky(self, x0: np.ndarray) -> np.ndarray:
        settings = {"fit_intercept": False, "solver": "newton-cholesky", "tol": GTOL, "warm_start": True}
        model = LogisticRegression(C=1 / (L2 * self.signs.size), **settings)
        model.coef_ = x0[None].copy()
        return model.fit(self.features, self.signs).coef_[0]


def rows(data: Path | str) -> Iterator[Row]:
    """The error is the largest entry of the gradient, computed by SciPy."""
    for name in ("a9a", "mushrooms"):
        features, labels = read_libsvm(Path(data) / name)
        setup, problem = once(functools.partial(logistic_regression, features, labels, l2=L2))
        peers = _Peers(features, labels)
        solvers = {"SciPy L-BFGS-B": peers.lbfgsb, "scikit-learn newton-cholesky": peers.newton_cholesky}
        for scale in (1, 10):
            x0 = np.full(features.shape[1], float(scale))
            ours = functools.partial(discretize.minimize, discretize.adaptive_ceqn(), problem, x0, GTOL)
            calls = {label: functools.partial(solve, x0) for label, solve in solvers.items()}
            (cold, result), first = once(ours), {label: once(call) for label, call in calls.items()}
            warm, *times = side_by_side(ours, *calls.values(), budget=3)
            peer_warm, peer = min(zip(times, calls, strict=True))
            mine, theirs = (float(np.abs(peers.value_and_grad(x)[1]).max()) for x in (result.x, first[peer][1]))
            note = f"f = {result.value:.12g} in {result.evaluations} evaluations; packing the data took {setup:.2f} s"
            colds = (cold, first[peer][0]) if scale == 1 else None  # the second start finds the code compiled
            case, errors = f"{name} from {scale}·ones", (mine, theirs)
            yield Row("minimize", case, peer, (warm, peer_warm), colds, errors, note, group="logistic regression")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    for row in rows(parser.parse_args().data):
        ours, peer = (f"{1e3 * time:.1f} ms" for time in row.warm)
        print(f"{row.case}: {ours}, {row.ratio:.2f} times as fast as {row.peer} ({peer})")
        print(f"    gradients {row.error}; {row.note}")


if __name__ == "__main__":
    main()
