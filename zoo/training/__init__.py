"""A run in progress: its session, the two loops, acting, normalisers and evaluation."""
