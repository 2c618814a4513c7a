"""Layer norm on small activations, such as those of a network that has just been made."""

from backends.lessons.both import keras, np, show, torch

x = np.random.default_rng(0).normal(0.0, 0.03, (4, 8)).astype(np.float32)
expected = torch.nn.LayerNorm(8)(torch.tensor(x))

# Epsilon is added to the variance. PyTorch's is 1e-5. Keras's is 1e-3, as large
# as this variance.
show("naive, the defaults", expected, keras.layers.LayerNormalization()(x))
show("fixed, the same epsilon", expected, keras.layers.LayerNormalization(epsilon=1e-5)(x))
