"""What both engines need and neither framework provides. It has no tensors and no equations."""
