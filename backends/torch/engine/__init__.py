"""This backend's performance code: compilation, flat buffers and devices. It has no equations."""
