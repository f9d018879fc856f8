"""Running methods with JAX: steppers, and the loops that drive them."""
