"""Stable-Baselines3's defaults, names and settings files, in terms of our options."""
