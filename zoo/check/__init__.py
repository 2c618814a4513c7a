"""Checks somebody else's implementation of an algorithm, and names how it differs.

port_side/   runs beside the port: designs the trials, and records what the port makes of them
reference/   each algorithm's update in NumPy, with a switch for every departure in the catalogue
evidence     measures the gap between the two
search       looks for the departures that close it
"""
