"""A GRU's weights, carried from PyTorch to Keras."""

from backends.lessons.both import keras, np, show, torch

torch.manual_seed(0)
gru = torch.nn.GRU(3, 4, batch_first=True)
x = np.random.default_rng(0).normal(size=(2, 5, 3)).astype(np.float32)
expected, _ = gru(torch.tensor(x))

# Keras's default, reset_after=True, has PyTorch's equations, and both its
# biases as two rows.
w, u, b, d = (weight.detach().numpy().T for weight in gru.parameters())
layer = keras.layers.GRU(4, return_sequences=True)
layer.build(x.shape)
layer.set_weights([w, u, np.stack([b, d])])
show("naive, every shape fits", expected, layer(x))


def reordered(weight: np.ndarray) -> np.ndarray:
    reset, update, new = np.split(weight, 3, axis=-1)
    return np.concatenate([update, reset, new], axis=-1)


layer.set_weights([reordered(weight) for weight in layer.get_weights()])
show("fixed, the update gate first", expected, layer(x))
