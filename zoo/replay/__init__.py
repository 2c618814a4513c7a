"""One replay layer for both backends: uniform or prioritised, n-step, seeded."""
