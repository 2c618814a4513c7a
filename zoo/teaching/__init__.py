"""What `zoo explain` and the docs show: the installed source of both backends, with notes."""
