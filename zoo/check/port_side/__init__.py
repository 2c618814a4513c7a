"""What runs in the port's process, perhaps under another interpreter.

It is imported there as a top-level package, so it uses only NumPy and relative imports.
"""
