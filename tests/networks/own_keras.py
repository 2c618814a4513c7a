"""Encoders as a user of Keras would write them. own_torch.py has their twins."""

import backends.tensorflow  # noqa: F401  # isort: skip

import keras
from keras import layers, ops


class Pooled(keras.Layer):
    def __init__(self, observation_space, width=8, rate=0.25):
        super().__init__()
        self.frozen = layers.Dense(width, trainable=False)
        self.detached = layers.Dense(width)
        inner = keras.Sequential([layers.Dense(width, activation="tanh")])
        self._each = keras.Sequential([inner, layers.Dropout(rate)])
        self.norm = layers.BatchNormalization(momentum=0.9, epsilon=1e-5)
        self.unused = layers.Dense(2)
        self.unused.build((None, 2))
        self.width = self.add_weight(shape=(), initializer="ones", dtype="int32", trainable=False)

    def call(self, items):
        items = ops.stop_gradient(self.detached(self.frozen(items)))
        return self.norm(ops.mean(self._each(items), axis=1))


class Rich(keras.Layer):
    def __init__(self, observation_space, fault=None):
        super().__init__()
        assert observation_space["image"].shape == (36, 38, 3)
        self.c = layers.Conv2D(2, 8, 8)
        self.b = layers.BatchNormalization(
            momentum=0.99 if fault == "momentum" else 0.9, epsilon=1e-5
        )
        self.slope = layers.LeakyReLU(0.3 if fault == "slope" else 0.1)
        self.flat = layers.Flatten()
        self.d = {"see": layers.Dense(6), "kind": layers.Dense(6, use_bias=False)}
        self.e = layers.Embedding(6, 6)
        self.a = layers.MultiHeadAttention(2, 3)
        self.ln = layers.LayerNormalization(epsilon=1e-3 if fault == "epsilon" else 1e-5)
        self.c1 = layers.Conv1D(6, 2, activation="gelu")
        self.last = layers.Dense(6, use_bias=fault != "bias")
        self.axes = (0, 1, 2, 3) if fault == "order" else (0, 3, 1, 2)

    def call(self, obs):
        image = self.slope(self.b(self.c(obs["image"])))
        seen = self.d["see"](self.flat(ops.transpose(image, self.axes)))
        words = self.e(ops.cast(obs["words"], "int32"))
        words = ops.mean(self.ln(self.a(words, words)), axis=1)
        items = ops.mean(self.c1(obs["things"]), axis=1)
        return self.last(self.last(seen + words + items + self.d["kind"](obs["kind"])))


class Dropped(keras.Layer):
    def __init__(self, observation_space, place, rate=0.3):
        super().__init__()
        stack = [layers.Dense(4), layers.ReLU(), layers.Dense(4), layers.Flatten()]
        if place is not None:
            stack.insert(place, layers.Dropout(rate))
        self.stack, self.unseen = keras.Sequential(stack), place is None

    def call(self, items, training=False):
        return self.stack(keras.random.dropout(items, 0.3) if training and self.unseen else items)
