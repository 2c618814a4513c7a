"""A run on disk: its checkpoints and their migrations, its logs and its learning curve."""
