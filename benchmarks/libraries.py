"""How Stable-Baselines3, Tianshou and skrl differ from the specs, for docs/libraries.md.

python -m benchmarks.libraries [--python PATH]

Without --python it installs Tianshou and skrl into build/libraries, an environment layered over
this one, since Tianshou needs older versions of some of our dependencies.
"""

import argparse
import json
import site
import subprocess
import sysconfig
import venv
from pathlib import Path

from benchmarks.publishing import keep, publish
from zoo.check.api import check_port
from zoo.check.process import LIBRARIES
from zoo.check.report import PortReport

TITLES = {"sb3": "Stable-Baselines3", "tianshou": "Tianshou", "skrl": "skrl"}
ALGORITHMS = {"ppo": "PPO", "vpg": "VPG (A2C)", "dqn": "DQN", "bdq": "Branching DQN"}
ALGORITHMS |= {"td3": "TD3", "sac": "SAC"}

# For each finding, the file in the library and the text there that confirms it.
# ruff: noqa: E501
# fmt: off
FREE, AGENTS = "algorithm/modelfree/", "agents/torch/"
COUNTER = "self._iter % self.target_update_freq == 0"
COPY = "        self._periodically_update_lagged_network_weights()"
NOT_DONE = "if time_limit_bootstrap else terminated).logical_not()"
STANDARD = "advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)"
SOURCES = {
    "sb3 vpg rmsprop": ("a2c/a2c.py", "= th.optim.RMSprop"),
    "sb3 dqn huber_loss": ("dqn/dqn.py", "F.smooth_l1_loss("),
    "sb3 dqn no_double_q": ("dqn/dqn.py", "next_q_values.max(dim=1)"),
    "sb3 sac half_value_loss": ("sac/sac.py", "critic_loss = 0.5 * sum("),
    "tianshou dqn counter_from_zero": (FREE + "dqn.py", COUNTER),
    "tianshou dqn copy_after_target": (FREE + "dqn.py", COPY),
    "tianshou bdq counter_from_zero": (FREE + "dqn.py", COUNTER),
    "tianshou bdq copy_after_target": (FREE + "bdqn.py", COPY),
    "tianshou bdq no_trunk_rescaling": ("utils/net/common.py", "common_out = self.common(obs)"),
    "tianshou td3 counter_from_zero": (FREE + "td3.py", "self._cnt % self.update_actor_freq == 0"),
    "tianshou td3 unclipped_target_action": (FREE + "td3.py", "act_ += noise"),
    "skrl ppo truncation_ignored": (AGENTS + "ppo/ppo.py", NOT_DONE),
    "skrl ppo advantages_normalized_per_rollout": (AGENTS + "ppo/ppo.py", STANDARD),
    "skrl ppo kl_limit_without_margin": (AGENTS + "ppo/ppo.py", "kl_divergence > self.cfg.kl_threshold"),
    "skrl ppo value_clip": (AGENTS + "ppo/ppo_cfg.py", "value_clip: float = 0.2"),
    "skrl vpg truncation_ignored": (AGENTS + "a2c/a2c.py", NOT_DONE),
    "skrl vpg normalized_advantages": (AGENTS + "a2c/a2c.py", STANDARD),
    "skrl vpg vf_coef": (AGENTS + "a2c/a2c.py", "value_loss = F.mse_loss("),
    "skrl dqn no_double_q": (AGENTS + "dqn/dqn.py", "torch.max(next_q_values"),
    "skrl dqn copy_after_step": (AGENTS + "dqn/dqn.py", "self._update_counter % self.cfg.target_update_interval"),
    "skrl dqn blended_copy": (AGENTS + "dqn/dqn_cfg.py", "polyak: float = 0.005"),
    "skrl sac half_value_loss": (AGENTS + "sac/sac.py", ") / 2"),
    "skrl sac unclipped_alpha": (AGENTS + "sac/sac.py", "self.scaler.step(self.entropy_optimizer)"),
    "skrl sac unsquashed_action": ("models/torch/gaussian.py", "actions = self._g_distribution.rsample()"),
}
# fmt: on
DESCRIBE = (
    "import importlib.metadata as m, json, sys; d = m.distribution(sys.argv[1]); "
    "print(json.dumps([d.version, str(d.locate_file(sys.argv[1].replace('-', '_')))]))"
)


def layered(folder: Path) -> str:
    """An interpreter that has all of this one's packages, and the two libraries on top."""
    venv.create(folder, symlinks=True)
    places = {"base": str(folder), "platbase": str(folder)}
    packages = Path(sysconfig.get_path("purelib", "venv", places))
    (packages / "main.pth").write_text("\n".join(site.getsitepackages()))
    python = str(Path(sysconfig.get_path("scripts", "venv", places), "python"))
    install = "-m pip install --quiet --constraint constraints.txt tianshou skrl"
    subprocess.run([python, *install.split()], check=True)
    return python


def confirm(root: Path, finding: str) -> str:
    """Where the library's source shows this. A finding that it does not show is not published."""
    file, text = SOURCES.get(finding, ("__init__.py", None))
    for number, line in enumerate((root / file).read_text().splitlines(), 1):
        if text and text in line:
            return f"{file}:{number}"
    raise SystemExit(f"Read the library's source for '{finding}', and put the place in SOURCES.")


def verdict(report: PortReport | None) -> str:
    if report is None:
        return "-"
    count = len(report.departures)
    return "the same" if report.same else f"{count} departure{'s' if count > 1 else ''}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", help="an interpreter that has the three libraries")
    python = parser.parse_args().python or layered(Path("build/libraries").absolute())
    tables, rows, reports, headings = {}, [], {}, []
    for library, (package, algorithms) in LIBRARIES.items():
        version, root = json.loads(subprocess.check_output([python, "-c", DESCRIBE, package]))
        headings.append(f"{TITLES[library]} {version}")
        lines = ["| Algorithm | Departure | What it does | Source |", "|---|---|---|---|"]
        for name in algorithms:
            report = reports[library, name] = check_port(name, library, python=python, timeout=120)
            if report.unexplained:
                raise SystemExit(f"{library}'s {name} is not explained:\n{report}")
            for x in report.departures:
                place = confirm(Path(root), f"{library} {name} {x.name}")
                lines.append(f"| {ALGORITHMS[name]} | `{x.name}` | {x.explanation} | `{place}` |")
            row = {"library": library, "version": version, "algorithm": name}
            rows.append(row | {"departures": " ".join(report.names), "gap": f"{report.gap:.1e}"})
        tables[library] = "\n".join(lines)
    overview = [f"| | {' | '.join(headings)} |", "|---" * (1 + len(headings)) + "|"]
    for name, title in ALGORITHMS.items():
        cells = [verdict(reports.get((library, name))) for library in LIBRARIES]
        overview.append(f"| {title} | {' | '.join(cells)} |")
    worst = max(report.gap for report in reports.values())
    overview += [
        "",
        f"These explain every difference: the largest remaining gap is {worst:.0e} of a step.",
    ]
    keep("libraries", rows)
    print(publish(Path("docs/libraries.md"), tables | {"overview": "\n".join(overview)}))


if __name__ == "__main__":
    main()
