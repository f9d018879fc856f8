"""The symbolic side: the words of equations, their algebra, their numbers and their printing. It never imports JAX."""
