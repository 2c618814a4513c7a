"""What makes this backend fast: compilation, flat buffers and devices. It has no equations."""
