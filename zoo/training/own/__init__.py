"""The user's own encoder: finding its class, trying it, and carrying its weights to another."""
