"""Proofs as text: files to save and load, LaTeX, and the lines that a certificate prints."""
