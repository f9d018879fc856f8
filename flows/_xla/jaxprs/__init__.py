"""Reading JAX's traces. The names and settings of their operations are no public interface."""
