"""The gradient of minimum(a, b) where a equals b."""

from backends.lessons.both import show, tf, torch

pair = torch.ones(2, requires_grad=True)
torch.minimum(pair[0], pair[1]).backward()  # half to each

v = tf.Variable([1.0, 1.0])
with tf.GradientTape(persistent=True) as tape:
    naive = tf.minimum(v[0], v[1])
    shared = tf.reduce_min(v)

show("naive, tf.minimum gives it all to the first", pair.grad, tape.gradient(naive, v))
show("fixed, tf.reduce_min shares it", pair.grad, tape.gradient(shared, v))
