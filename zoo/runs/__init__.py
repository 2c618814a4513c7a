"""A run on disk and on screen: its record, logs, checkpoints and progress."""
