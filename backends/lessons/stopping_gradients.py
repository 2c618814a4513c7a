"""A TD error whose target must carry no gradient: (w - (1 + 0.9 w))^2."""

from backends.lessons.both import show, tf, torch

w = torch.tensor(2.0, requires_grad=True)
((w - (1 + 0.9 * w).detach()) ** 2).backward()

v = tf.Variable(2.0)
with tf.GradientTape(persistent=True) as tape:
    target = 1 + 0.9 * v
    tf.stop_gradient(target)  # like detach, it returns a new tensor and leaves this one as it is
    naive = (v - target) ** 2
    fixed = (v - tf.stop_gradient(target)) ** 2

show("naive, the gradient flows into the target", w.grad, tape.gradient(naive, v))
show("fixed, the stopped tensor is the one used", w.grad, tape.gradient(fixed, v))
