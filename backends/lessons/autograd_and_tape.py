"""The gradient of (w x)^2, taken twice."""

from backends.lessons.both import show, tf, torch

w = torch.tensor(3.0, requires_grad=True)  # autograd records whatever touches such a tensor
v = tf.Variable(3.0)  # the tape records only inside its block

for _ in range(2):
    ((w * 2.0) ** 2).backward()  # adds to w.grad
    with tf.GradientTape() as tape:
        loss = (v * 2.0) ** 2
    gradient = tape.gradient(loss, v)  # returns a new one

show("naive, backward adds to the last gradient", w.grad, gradient)
(fresh,) = torch.autograd.grad((w * 2.0) ** 2, w)
show("fixed, autograd.grad returns a new one", fresh, gradient)

outside = v * 2.0
with tf.GradientTape() as tape:
    loss = outside * (v * 2.0)
show("naive, half the product is made off the tape", fresh, tape.gradient(loss, v))
with tf.GradientTape() as tape:
    loss = (v * 2.0) * (v * 2.0)
show("fixed, all of it on the tape", fresh, tape.gradient(loss, v))
