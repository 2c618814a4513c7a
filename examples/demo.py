"""PPO solves CartPole in PyTorch, then in TensorFlow; both curves go into runs/demo.png."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import zoo
from zoo.storage.curves import curve_png


def train(backend: str) -> np.ndarray:
    agent = zoo.make("ppo", "CartPole-v1", backend=backend, seed=0).learn(progress=True)
    print(f"{backend}: mean return {agent.evaluate(100).mean:.0f} of 500, over 100 episodes")
    return agent.episodes


if __name__ == "__main__":
    # A process each: TensorFlow and a CUDA build of torch can crash when loaded together.
    curves = {}
    for backend in ("torch", "tensorflow"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            curves[backend] = pool.submit(train, backend).result()
    picture = Path("runs/demo.png")
    picture.parent.mkdir(exist_ok=True)
    picture.write_bytes(curve_png("PPO on CartPole-v1, from one seed", curves))
    print(f"Both learning curves: {picture}")
