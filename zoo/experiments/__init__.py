"""Many runs at once: sweeps, tuning, and statistical comparisons of their results."""
