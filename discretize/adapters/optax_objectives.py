"""What a stepper is given as f during an optax update."""

import functools
import inspect
from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
import optax

from flows.numeric.layout import Layout
from flows.numeric.objective import Objective

from .parameter_tree import ParameterTree, is_masked, unmasked


class Tangent(Objective):
    """Stands in for f when the method reads only the gradient that optax hands over."""

    def __init__(self, gradient: jax.Array, layout: Layout) -> None:
        self.gradient, self.layout = gradient, layout

    def value(self, x: jax.Array) -> jax.Array:
        return jnp.zeros((), self.layout.dtype)

    def value_and_grad(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        return self.value(x), self.gradient


@jax.tree_util.register_static  # metrics treat an objective as a pytree
class Loss(Objective):
    """`value_fn` on the flattened parameters. Its leaves have their own dtypes, or at least float32 if `widened`."""

    def __init__(
        self, value_fn: Callable[[optax.Params], jax.Array], tree: ParameterTree, trained: list[bool], widened: bool
    ) -> None:
        self.value_fn, self.tree, self.trained, self.widened = value_fn, tree, trained, widened
        self.layout = tree.layout

    def value(self, x: jax.Array) -> jax.Array:
        leaves, tether = [], jnp.zeros((), x.dtype)
        for leaf, held, trained in zip(self.tree.join([x]), self.tree.leaves, self.trained, strict=True):
            leaf = leaf if self.widened else leaf.astype(held.dtype)
            leaves.append(leaf if trained else held.astype(leaf.dtype))
            if not trained:  # f is flat along a frozen leaf, which would make its Hessian singular
                tether += jnp.sum((leaf - held) ** 2, dtype=x.dtype) / 2
        return jnp.asarray(self.value_fn(self.tree.whole(leaves)), x.dtype).reshape(()) + tether


def bind(value_fn: Callable[..., jax.Array], extra: Mapping[str, object]) -> Callable[[optax.Params], jax.Array]:
    """`value_fn` with those extra arguments of `update` that it takes. The others are for other parts of the chain."""
    accepted = inspect.signature(value_fn).parameters
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values())
    taken = {name: value for name, value in extra.items() if name != "all_params" and (takes_all or name in accepted)}
    bound = functools.partial(value_fn, **taken)

    def call(params: optax.Params) -> jax.Array:
        if "all_params" in extra:
            return bound(unmasked(params, extra["all_params"]))
        try:
            return bound(params)
        except Exception as error:
            if not is_masked(params):
                raise
            raise ValueError(
                "value_fn failed on the parameters of one group, since multi_transform and masked hide the other "
                "leaves; call update(gradients, state, params, all_params=params)"
            ) from error

    return call
