"""Copying weights from PyTorch to Keras: one dense layer, and then a whole agent."""

import zoo
from backends.lessons.both import keras, np, show, torch

torch.manual_seed(0)
linear, dense = torch.nn.Linear(4, 4), keras.layers.Dense(4)
dense.build((None, 4))
x = np.random.default_rng(0).random((2, 4), np.float32)
weight, bias = (p.detach().numpy() for p in linear.parameters())

dense.set_weights([weight, bias])  # Keras expects [in, out], but a square [out, in] fits too
show("naive, copied as it is", linear(torch.tensor(x)), dense(x))
dense.set_weights([weight.T, bias])
show("fixed, transposed", linear(torch.tensor(x)), dense(x))

one = zoo.make("ppo", "CartPole-v1", "torch", seed=1)
other = zoo.make("ppo", "CartPole-v1", "tensorflow", seed=2)
other.set_weights(one.weights())  # the zoo's weights have one layout, whichever backend holds them
values = one.learner.model.value({"vector": torch.tensor(x)})
show("fixed, by the zoo's set_weights", values, other.learner.model.value({"vector": x}))
