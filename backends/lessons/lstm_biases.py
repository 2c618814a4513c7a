"""One step of gradient descent on an LSTM that starts the same in both frameworks."""

from backends.lessons.both import keras, np, show, tf, torch

x = np.random.default_rng(0).normal(size=(2, 5, 3)).astype(np.float32)
RATE = 0.1


def outputs_after_a_step(train_both_biases: bool) -> tuple[torch.Tensor, tf.Tensor]:
    torch.manual_seed(0)
    lstm = torch.nn.LSTM(3, 4, batch_first=True)
    w, u, b, d = (weight.detach().numpy().T.copy() for weight in lstm.parameters())
    layer = keras.layers.LSTM(4, return_sequences=True)
    layer.build(x.shape)
    layer.set_weights([w, u, b + d])  # the gate order is the same, and the biases are summed

    lstm.bias_hh_l0.requires_grad_(train_both_biases)
    lstm(torch.tensor(x))[0].sum().backward()
    torch.optim.SGD(lstm.parameters(), RATE).step()
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(layer(x))
    keras.optimizers.SGD(RATE).apply(tape.gradient(loss, layer.weights), layer.weights)
    return lstm(torch.tensor(x))[0], layer(x)


# Each of PyTorch's biases gets the whole gradient, so their sum moves twice as
# far, under Adam too.
show("naive, two biases against one", *outputs_after_a_step(True))
show("fixed, one of the two frozen", *outputs_after_a_step(False))
