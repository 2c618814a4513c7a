"""The spread of a new dense layer's weights and biases."""

from backends.lessons.both import keras, np, show, torch

SIZE = 1024
torch.manual_seed(0)
keras.utils.set_random_seed(0)
linear = torch.nn.Linear(SIZE, SIZE)
spread = [linear.weight.std().item(), linear.bias.std().item()]


def dense(**initializers: keras.Initializer) -> list[np.ndarray]:
    layer = keras.layers.Dense(SIZE, **initializers)
    layer.build((None, SIZE))
    return layer.get_weights()


def uniform() -> keras.Initializer:
    return keras.initializers.RandomUniform(-(SIZE**-0.5), SIZE**-0.5)


show("naive, Glorot weights and zero biases", spread, [x.std() for x in dense()])
like_torch = dense(kernel_initializer=uniform(), bias_initializer=uniform())
show("fixed, both uniform within 1 / sqrt(fan_in)", spread, [x.std() for x in like_torch])


def likeness(one: np.ndarray, other: np.ndarray) -> float:
    return np.corrcoef(one.ravel(), other.ravel())[0, 1]


# An initializer object keeps its seed, so twin critics that share one are the
# same critic.
twins = likeness(
    linear.weight.detach().numpy(), torch.nn.Linear(SIZE, SIZE).weight.detach().numpy()
)
shared = uniform()
same = [dense(kernel_initializer=shared)[0] for _ in range(2)]
show("naive, correlation of twins from one initializer", twins, likeness(*same))
apart = [dense(kernel_initializer=uniform())[0] for _ in range(2)]
show("fixed, an initializer each", twins, likeness(*apart))
