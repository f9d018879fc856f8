"""Coefficients that jump or have a kink: where they do, and the smooth pieces in between."""
