"""A DQN in NumPy alone with its adapter, and adapters that are broken in one way each."""

import os
import time
from types import SimpleNamespace

import numpy as np


class Plain:
    """Double DQN with one hidden layer of tanh, and Adam."""

    layout, fixed = "keras", {"hidden": (4,)}

    def __init__(self, setup):
        self.setup, self.t, self.m, self.v = setup, 0, [0] * 4, [0] * 4

    def set_weights(self, weights):
        self.weights = weights

    def get_weights(self):
        return self.weights

    def forward(self, name, obs):
        w1, b1, w2, b2 = self.weights[name]
        hidden = np.tanh(obs @ w1 + b1)
        return hidden, hidden @ w2 + b2

    def slope(self, error):
        return 2 * error / len(error)

    def moment(self, i):
        return self.v[i]

    def backward(self, batch):
        rows = np.arange(len(batch.obs))
        best = self.forward("q", batch.next_obs)[1].argmax(axis=1)
        later = self.forward("target_q", batch.next_obs)[1][rows, best]
        target = batch.reward + self.setup.gamma * ~batch.terminated * later
        hidden, q = self.forward("q", batch.obs)
        d_q = np.zeros_like(q)
        d_q[rows, batch.action] = self.slope(q[rows, batch.action] - target)
        d_z = d_q @ self.weights["q"][2].T * (1 - hidden**2)
        return [batch.obs.T @ d_z, d_z.sum(axis=0), hidden.T @ d_q, d_q.sum(axis=0)]

    def update(self, batch):
        self.t += 1
        if self.t % self.setup.target_update_interval == 0:
            self.weights["target_q"] = [x.copy() for x in self.weights["q"]]
        for i, g in enumerate(self.backward(batch)):
            self.m[i], self.v[i] = 0.9 * self.m[i] + 0.1 * g, 0.999 * self.v[i] + 0.001 * g * g
            m, v = self.m[i] / (1 - 0.9**self.t), self.moment(i) / (1 - 0.999**self.t)
            self.weights["q"][i] -= self.setup.learning_rate * m / (v**0.5 + self.setup.adam_eps)


class Huber(Plain):
    def slope(self, error):
        return error.clip(-1, 1) / len(error)


class AMSGrad(Plain):
    def __init__(self, setup):
        super().__init__(setup)
        self.peak = [0] * 4

    def moment(self, i):
        self.peak[i] = np.maximum(self.peak[i], self.v[i])
        return self.peak[i]


class CopiesSetup(Plain):
    """It reads max_grad_norm along with the rest, and does not clip."""

    def __init__(self, setup):
        super().__init__(SimpleNamespace(**dict(setup)))


class Thorough(CopiesSetup):
    def update(self, batch):
        self.unused = batch.weight
        super().update(batch)


class Absolute(Plain):
    """The limit of a Huber loss with a tiny threshold and a huge weight, which it is not."""

    def slope(self, error):
        return np.sign(error) / len(error)


class Probed(Absolute):
    def outputs(self, batch):
        return {"q": self.forward("q", batch.obs)[1]}

    def gradients(self, batch):
        return {"q": self.backward(batch)}


class Chatty(Plain):
    def update(self, batch):
        print("step", os.write(1, b"\xff"))
        super().update(batch)


class Raises(Plain):
    def update(self, batch):
        raise ValueError("no such luck")


class Exits(Plain):
    def update(self, batch):
        raise SystemExit(0)


class Dies(Plain):
    def update(self, batch):
        os._exit(0)


class Hangs(Plain):
    def update(self, batch):
        time.sleep(1000)


class Idle(Plain):
    def update(self, batch):
        self.weights["target_q"] = self.weights["q"]


class Transposed(Plain):
    def get_weights(self):
        return {name: [x.T for x in arrays] for name, arrays in self.weights.items()}


class Forgetful(Plain):
    def get_weights(self):
        return {"q": self.weights["q"]}


class Silent(Plain):
    def get_weights(self):
        pass


class Deaf(Plain):
    def set_weights(self, weights):
        self.weights = {name: [0 * x for x in arrays] for name, arrays in weights.items()}


class Diverges(Plain):
    def slope(self, error):
        return error * np.nan


class Random(Plain):
    def slope(self, error):
        return super().slope(error) * np.random.default_rng().integers(2, size=len(error))


class Misspells(Plain):
    def update(self, batch):
        return batch.done


class NoLayout(Plain):
    layout = None


class BadFixed(Plain):
    fixed = {"hidden": 64}


class BadProbe(Plain):
    def outputs(self, batch):
        return {"q": batch.reward}
