"""A pytest file that fails if someone retunes an optimizer out of its guarantee."""

import pytest

import discretize
import flows
import lyapunov

OPTIMIZER = discretize.nesterov(step=0.1, momentum=0.5)
FUNCTIONS = lyapunov.StronglyConvex(mu=1, L=10)


def test_the_optimizer_contracts_on_every_function_of_the_class():
    lyapunov.assert_contracts(OPTIMIZER, FUNCTIONS, factor=0.6)


def test_our_objective_is_in_the_class_and_contracts_as_proved():
    f = flows.problems.log_sum_exp(n=5, mu=1)
    run = discretize.run(OPTIMIZER, f, f.x0, steps=50)
    energy = lyapunov.certify(OPTIMIZER, FUNCTIONS, factor=0.6).energy
    lyapunov.assert_contracts(run, energy, factor=0.6, function_class=FUNCTIONS)


def test_the_guard_would_catch_a_doubled_step():
    with pytest.raises(AssertionError, match="refuted"):
        lyapunov.assert_contracts(OPTIMIZER.with_params(step=0.2), FUNCTIONS, factor=0.6)
