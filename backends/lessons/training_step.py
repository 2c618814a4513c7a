"""One training step, written with each framework's own optimiser."""

from backends.lessons.both import keras, np, show, tf, torch


def torch_step(compute_loss, optimizer):
    loss = compute_loss()
    optimizer.zero_grad()
    loss.backward()  # adds each gradient to its weight's .grad
    optimizer.step()


def tensorflow_step(compute_loss, weights, optimizer):
    with tf.GradientTape() as tape:
        loss = compute_loss()
    gradients = tape.gradient(loss, weights)
    optimizer.apply(gradients, weights)


x = np.array([1.0, 2.0], np.float32)
w = torch.ones(1, requires_grad=True)
torch_step(lambda: ((w * torch.tensor(x)) ** 2).mean(), torch.optim.SGD([w], 0.125))

# backward() refuses a loss that is not a scalar. The tape accepts it, and
# differentiates its sum.
v = tf.Variable([1.0])
tensorflow_step(lambda: (v * x) ** 2, [v], keras.optimizers.SGD(0.125))
show("naive, the loss is left as a vector", w, v)

v = tf.Variable([1.0])
tensorflow_step(lambda: tf.reduce_mean((v * x) ** 2), [v], keras.optimizers.SGD(0.125))
show("fixed, the loss is the mean", w, v)
