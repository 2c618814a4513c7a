"""The user's encoder: finding its class, checking it, and moving weights between classes."""
