"""Converts a trained Stable-Baselines3 model. Neither that library nor PyTorch is imported."""
