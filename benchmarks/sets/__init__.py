"""A task about a set of items, and an encoder for it in each framework."""
