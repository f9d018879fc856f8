"""Proofs of contraction on a function class.

A certificate rests on `forms`, `statement` and `verifier`, and on `reading`, which turns SymPy into a statement.
The `search` package proposes proofs and is never trusted.
"""
