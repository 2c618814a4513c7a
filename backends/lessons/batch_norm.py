"""Batch norm sees one batch of four in training, and is then used for inference."""

from backends.lessons.both import keras, np, show, torch

x = np.random.default_rng(0).normal(2.0, 3.0, (4, 3)).astype(np.float32)
norm = torch.nn.BatchNorm1d(3)
norm(torch.tensor(x))
expected = norm.eval()(torch.tensor(x))


def trained(layer: keras.Layer) -> keras.Layer:
    layer(x, training=True)
    return layer


show("naive, the defaults", expected, trained(keras.layers.BatchNormalization())(x))

# PyTorch's momentum weighs the new value, and Keras's the old.
layer = trained(keras.layers.BatchNormalization(momentum=1 - 0.1, epsilon=1e-5))
show("closer, the same momentum and epsilon", expected, layer(x))

# The running variance divides by n - 1 in PyTorch and by n in Keras. No setting
# changes this.
layer.moving_variance.assign_add(0.1 * (x.var(axis=0, ddof=1) - x.var(axis=0)))
show("fixed, an unbiased running variance", expected, layer(x))
