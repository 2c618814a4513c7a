"""A discount of 0.99 raised to the power 100, in float64."""

from backends.lessons.both import show, tf, torch

expected = torch.tensor(0.99, dtype=torch.float64) ** 100

# tf.cast first makes a tensor of its argument, and a Python float becomes a
# float32 one.
show("naive, tf.cast", expected, tf.cast(0.99, tf.float64) ** 100)
show("fixed, tf.constant", expected, tf.constant(0.99, tf.float64) ** 100)
