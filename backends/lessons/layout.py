"""The same convolution, flattened for the dense layer that follows."""

from backends.lessons.both import keras, np, show, torch

torch.manual_seed(0)
conv = torch.nn.Conv2d(2, 3, 2)  # weights [out, in, H, W]; images [N, C, H, W]
layer = keras.layers.Conv2D(3, 2, data_format="channels_last")  # [H, W, in, out]; [N, H, W, C]
layer.build((None, 4, 4, 2))
layer.set_weights([conv.weight.detach().permute(2, 3, 1, 0).numpy(), conv.bias.detach().numpy()])

image = np.random.default_rng(0).random((1, 4, 4, 2), np.float32)
features = conv(torch.tensor(image).permute(0, 3, 1, 2))
flat = keras.ops.reshape(layer(image), (1, -1))

# Both results hold the same numbers in a different order, so no shape check
# finds the mistake.
show("naive, each flattens in its own order", features.flatten(1), flat)
show("fixed, channels last before flattening", features.permute(0, 2, 3, 1).flatten(1), flat)
