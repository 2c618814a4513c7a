"""Converts between Gymnasium's spaces and the flat arrays that networks take and give."""
