"""Making environments, and stepping several of them together."""
