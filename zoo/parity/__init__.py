"""Checks that both backends are the spec's algorithm. Start at `api`; no framework is imported."""
