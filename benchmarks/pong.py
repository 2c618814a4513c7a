"""PPO's Pong preset, half in PyTorch and half in TensorFlow, for docs/benchmarks.md.

python -m benchmarks.pong

The run is kept in runs/pong, so a stopped benchmark continues, also on another machine.
"""

import sys
from pathlib import Path

import zoo
from benchmarks.publishing import keep, publish
from zoo.algorithms import registry
from zoo.settings.presets import preset
from zoo.storage.curves import curve_png
from zoo.system import tables
from zoo.system.machine import MOST_THREADS, cores

ENV, RUN = "PongNoFrameskip-v4", Path("runs/pong")
AIM, EPISODES, GIF_STEPS = 18, 30, 400


def train(backend: str, until: int) -> None:
    if not RUN.exists():
        zoo.make("ppo", ENV, backend, eval_freq=0).save(RUN)
    if (left := until - zoo.load(RUN).steps) <= 0:
        return
    if not registry.installed(backend):
        sys.exit(f"Copy {RUN} to a machine that has {registry.TITLES[backend]}, and go on there.")
    with zoo.load(RUN, backend, out=RUN, threads=min(cores(), MOST_THREADS)) as agent:
        agent.learn(left, progress=True)


def main() -> None:
    total = preset("ppo", ENV)["total_steps"]
    train("torch", total // 2)
    train("tensorflow", total)
    with zoo.load(RUN) as agent:
        returns, episodes = agent.evaluate(EPISODES).returns, agent.episodes
        agent.evaluate(1, max_steps=GIF_STEPS, video="docs/images/pong.gif")
    keep("pong", [{"episode": number, "return": x} for number, x in enumerate(returns, 1)])
    first = episodes[:, 0] <= total // 2
    curve = curve_png(f"PPO on {ENV}", {"torch": episodes[first], "tensorflow": episodes[~first]})
    Path("docs/images/pong.png").write_bytes(curve)
    figures = [f"{x:.1f}" for x in (returns.mean(), returns.min(), episodes[-100:, 1].mean())]
    header = ["Steps", "Mean return", "Worst game", "Mean of the last 100 training games", "Aim"]
    line = [f"{total:,}", *figures, f"{AIM}" + ", **missed**" * bool(returns.mean() < AIM)]
    print(publish(Path("docs/benchmarks.md"), {"pong": tables.markdown(header, [line])}))


if __name__ == "__main__":
    main()
