"""A learning rate that changes after the first call: eager, compiled, as a graph and with XLA."""

from backends.lessons.both import np, show, tf, torch

x, schedule = np.ones(3, np.float32), {"rate": 1.0}


def step(w):  # nothing in it is particular to a framework
    return w - schedule["rate"] * w


# aot_eager traces as the default backend does, but needs no C++ compiler.
compiled = torch.compile(step, backend="aot_eager")
graph, xla = tf.function(step), tf.function(step, jit_compile=True)
compiled(torch.tensor(x)), graph(x), xla(x)
schedule["rate"] = 0.25

# torch.compile traces again when a Python value that it read changes.
# tf.function does not.
expected = compiled(torch.tensor(x))
show("right already, TensorFlow eager", expected, step(tf.constant(x)))
show("naive, tf.function has frozen the float", expected, graph(x))
show("naive, and so has XLA", expected, xla(x))

# A Python float as an argument would be traced again for each value. A tensor
# is traced once.
fixed = tf.function(lambda w, rate: w - rate * w, jit_compile=True)
fixed(x, tf.constant(1.0))
show("fixed, the rate is a tensor argument", expected, fixed(x, tf.constant(0.25)))
