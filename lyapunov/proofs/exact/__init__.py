"""Exact arithmetic on the kernel's terms, for the search and for printing. The kernel relies on none of it."""
