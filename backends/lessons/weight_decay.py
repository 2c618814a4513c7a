"""One step with weight decay, on a weight of 1 whose gradient is 0."""

from typing import Any

from backends.lessons.both import keras, show, tf, torch

RATE = 0.1


def torch_step(optimizer: Any, **settings: float) -> torch.Tensor:
    w = torch.ones(1, requires_grad=True)
    w.grad = torch.zeros(1)
    optimizer([w], RATE, **settings).step()
    return w


def keras_step(optimizer: Any, **settings: float) -> Any:
    v = keras.Variable([1.0])
    optimizer(RATE, **settings).apply([tf.zeros(1)], [v])
    return v.numpy()


# The default decay is 0.01 in PyTorch and 0.004 in Keras.
decayed = torch_step(torch.optim.AdamW)
show("naive, AdamW's defaults", decayed, keras_step(keras.optimizers.AdamW))
show("fixed, the same decay", decayed, keras_step(keras.optimizers.AdamW, weight_decay=0.01))

# PyTorch's Adam adds the decay to the gradient, which Adam then normalises to a
# full-sized step. Keras's Adam shrinks the weight directly, so it is AdamW.
shrunk = keras_step(keras.optimizers.Adam, weight_decay=0.01)
show("naive, Adam with weight_decay", torch_step(torch.optim.Adam, weight_decay=0.01), shrunk)
show("fixed, AdamW in PyTorch", decayed, shrunk)
