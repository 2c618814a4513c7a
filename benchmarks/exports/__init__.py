"""Every export format against `predict`, each run in a process that cannot import this package."""
