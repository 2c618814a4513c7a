"""The algorithms in PyTorch and in Keras/TensorFlow: the same files, mirrored."""

DISTRIBUTION = "parity-zoo"  # lets the registry tell this package from another of the same name
