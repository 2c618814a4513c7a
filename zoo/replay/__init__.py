"""The replay buffer shared by both backends: uniform or prioritised, n-step, seeded."""
