"""Many runs at once: sweeps, tuning, and honest comparisons of what they gave."""
