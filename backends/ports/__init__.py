"""`zoo check` adapters for other libraries. Each file runs standalone, in the port's process.

An adapter passes on every numeric setting that its library accepts, leaves the library's boolean
options at their defaults, and uses the library's own code to store transitions and to update. Only
the random draws are replaced.
"""
