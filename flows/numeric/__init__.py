"""The numeric side that simulations and runs share: objectives, flat vectors, and expressions computed with JAX."""
