"""The two training loops, each advanced one step of the environments at a time."""
