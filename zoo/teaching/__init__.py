"""What `zoo explain`, `zoo lesson` and the docs show, read from the installed source."""
