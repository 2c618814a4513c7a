"""Three functions that are all called GELU, in float64."""

from backends.lessons.both import keras, np, show, tf, torch

x = tf.constant(np.linspace(-4, 4, 101))
exact = torch.nn.functional.gelu(torch.tensor(x.numpy()))

show("naive, keras.ops.gelu, the tanh approximation", exact, keras.ops.gelu(x))
show("closer, keras.activations.gelu, with a float32 sqrt(2)", exact, keras.activations.gelu(x))
show("fixed, written with erf", exact, 0.5 * x * (1.0 + tf.math.erf(x / np.sqrt(2.0))))
