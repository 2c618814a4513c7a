"""Adapters for `zoo check` over other libraries. Each file runs alone, in the port's process.

An adapter passes on every number of the setup that its library takes, leaves the library's
switches at their defaults, and drives the library's own code to store transitions and to update.
Only the random draws are replaced.
"""
