"""Searching a family of methods or flows: `tune` for its best member, `region` for a grid of them."""
