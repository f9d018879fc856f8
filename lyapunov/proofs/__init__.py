"""Proofs of contraction on a function class.

A certificate rests on `verifier` with `forms`, `points` and `statement`, and on `reading`, which comes from SymPy.
The `search` package proposes proofs and is never trusted.
"""
