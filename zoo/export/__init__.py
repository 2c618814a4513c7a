"""Exports a policy as a model in one of five formats, or as a video of its episodes."""
