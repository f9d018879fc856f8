"""Integrating a flow with diffrax: its field, our solvers, and the step size control."""
