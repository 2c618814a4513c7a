"""A new batch-norm layer, called without choosing its mode."""

from backends.lessons.both import keras, np, show, torch

x = np.random.default_rng(0).normal(2.0, 3.0, (8, 3)).astype(np.float32)
module = torch.nn.BatchNorm1d(3)  # remembers its mode, and starts in training
layer = keras.layers.BatchNormalization(epsilon=1e-5)  # uses inference mode unless told otherwise

show("naive, neither is told", module(torch.tensor(x)), layer(x))
show("fixed, training=True", module(torch.tensor(x)), layer(x, training=True))
