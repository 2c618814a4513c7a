"""Speed beside Stable-Baselines3 and SBX: `make bench`."""
