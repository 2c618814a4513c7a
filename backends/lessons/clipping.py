"""Two gradients, of sizes 3 and 4, clipped to a norm of 1."""

from backends.lessons.both import keras, np, show, tf, torch

GRADIENTS = np.array([[3.0], [4.0]])

weights = [torch.zeros(1, dtype=torch.float64) for _ in GRADIENTS]
for w, g in zip(weights, GRADIENTS, strict=True):
    w.grad = torch.tensor(g)
torch.nn.utils.clip_grad_norm_(weights, 1.0)
clipped = [w.grad.item() for w in weights]


def keras_clipped(**clipping: float) -> list[float]:
    variables = [keras.Variable([0.0], dtype="float64") for _ in GRADIENTS]
    keras.optimizers.SGD(1.0, **clipping).apply(list(map(tf.constant, GRADIENTS)), variables)
    return [-v.numpy().item() for v in variables]


show("naive, clipnorm, which is per tensor", clipped, keras_clipped(clipnorm=1.0))
show("closer, global_clipnorm", clipped, keras_clipped(global_clipnorm=1.0))

scale = tf.minimum(1.0 / (tf.linalg.global_norm([GRADIENTS]) + 1e-6), 1.0)
show("fixed, with PyTorch's 1e-6 added to the norm", clipped, scale * GRADIENTS.ravel())
