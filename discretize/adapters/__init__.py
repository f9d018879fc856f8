"""Any method as an optimizer for SciPy or optax."""
