"""A small network, trained through optax by heavy ball with and without Hessian correction."""

from pathlib import Path

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax

import discretize

INPUTS = np.linspace(-3, 3, 128)[:, None]
TARGETS = np.sin(2 * INPUTS)


def predict(params):
    return jnp.tanh(INPUTS @ params["w1"] + params["b1"]) @ params["w2"]


def loss(params):
    return jnp.mean((predict(params) - TARGETS) ** 2)


def train(method, params, steps=1500):
    warm_up = optax.linear_schedule(0.002, 0.02, transition_steps=100)
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), discretize.as_optax(method, step=warm_up))

    def step(carry, _):
        params, state = carry
        value, gradients = jax.value_and_grad(loss)(params)
        updates, state = optimizer.update(gradients, state, params)
        return (optax.apply_updates(params, updates), state), value

    (params, _), losses = jax.lax.scan(step, (params, optimizer.init(params)), length=steps)
    return params, losses


def main(output: Path) -> None:
    keys = jax.random.split(jax.random.key(0), 3)
    shapes = {"w1": (1, 16), "b1": (16,), "w2": (16, 1)}
    start = {name: jax.random.normal(key, shape) for (name, shape), key in zip(shapes.items(), keys, strict=True)}
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    right.plot(INPUTS, TARGETS, color="0.8", linewidth=5, label="sin 2x")
    for correction in (0, 0.03):
        params, losses = train(discretize.heavy_ball(0.02, momentum=0.98, correction=correction), start)
        left.semilogy(losses, linewidth=1, label=f"correction = {correction}")
        right.plot(INPUTS, predict(params))
        print(f"correction {correction}: loss {losses[-1]:.2e}")
    left.set(xlabel="step", ylabel="loss")
    left.legend()
    right.legend()
    output.mkdir(exist_ok=True)
    figure.savefig(output / "neural_network.png", dpi=100)


if __name__ == "__main__":
    main(Path("output"))
