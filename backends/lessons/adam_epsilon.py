"""One Adam step, with a gradient as small as epsilon."""

from backends.lessons.both import keras, np, show, tf, torch

GRADIENT = EPS = 1e-5

w = torch.zeros(1, dtype=torch.float64, requires_grad=True)
w.grad = torch.full_like(w, GRADIENT)
torch.optim.Adam([w], lr=1.0, eps=EPS).step()


def keras_step(eps: float) -> np.ndarray:
    weight = keras.Variable([0.0], dtype="float64")
    gradient = tf.constant([GRADIENT], tf.float64)
    keras.optimizers.Adam(1.0, epsilon=eps).apply([gradient], [weight])
    return weight.numpy()


show("naive, the same epsilon", w, keras_step(EPS))

# Keras adds epsilon before it corrects the bias of v, the mean squared
# gradient. At step t its epsilon is in effect 1 / sqrt(1 - 0.999^t) times as
# large, so its step is smaller. The remaining gap comes from Keras rounding
# betas to float32.
show("closer, epsilon scaled for step 1", w, keras_step(EPS * np.sqrt(1 - 0.999)))

g = tf.constant([GRADIENT], tf.float64)
m_hat, v_hat = (1 - 0.9) * g / (1 - 0.9**1), (1 - 0.999) * g**2 / (1 - 0.999**1)
show("fixed, the paper's formula written out", w, -m_hat / (tf.sqrt(v_hat) + EPS))
