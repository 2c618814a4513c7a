"""The standard deviation of four numbers, and its gradient when they are all the same."""

from backends.lessons.both import np, show, tf, torch

x = np.array([1.0, 2.0, 4.0, 8.0])
show("naive, reduce_std divides by n", torch.tensor(x).std(), tf.math.reduce_std(x))
bessel = np.sqrt(len(x) / (len(x) - 1))
show("fixed, by n - 1", torch.tensor(x).std(), tf.math.reduce_std(x) * bessel)

constant = torch.ones(4, requires_grad=True)
constant.std().backward()
v = tf.Variable(tf.ones(4))
with tf.GradientTape(persistent=True) as tape:
    naive = tf.math.reduce_std(v)  # the slope of sqrt at 0 is infinite, and is multiplied by 0
    guarded = tf.sqrt(tf.math.reduce_variance(v) + 1e-30)
show("naive, its gradient on a constant", constant.grad, tape.gradient(naive, v))
show("fixed, a little added under the root", constant.grad, tape.gradient(guarded, v))
