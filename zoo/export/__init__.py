"""A policy outside this package: as a model in one of five formats, or as a video of it playing."""
