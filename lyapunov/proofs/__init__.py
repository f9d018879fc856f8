"""Proofs on a function class.

A certificate rests on `kernel`, and on `from_sympy`, `parameters` and `questions`, which put the user's words into its
terms. `search` proposes proofs and is never trusted.
"""
