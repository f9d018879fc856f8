"""Proofs of one fixed statement, for all times and parameters and however sharp, as exact sums of squares."""
