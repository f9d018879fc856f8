"""Between the user's words and the kernel's exact terms."""
