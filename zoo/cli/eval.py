"""zoo eval DIR [--backend B] [--episodes N] [--best] [--env-kwargs K=V] [--video F] [--json]"""

import json
import math
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from zoo.api import load
from zoo.cli import flags
from zoo.experiments import scores
from zoo.storage.history import SUCCESS, mean_of
from zoo.system.tables import number
from zoo.training.evaluation import Evaluation
from zoo.training.steering import recorded_keys


def _as_json(result: Evaluation) -> dict[str, Any]:
    """An episode that lacks a key of `info` has null for it."""
    info = {
        k: [x if math.isfinite(x) else None for x in v.tolist()] for k, v in result.info.items()
    }
    return {
        "mean": result.mean,
        "std": result.std,
        "returns": result.returns.tolist(),
        "lengths": result.lengths.tolist(),
        "capped": result.capped,
        "success_rate": result.success_rate,
        "info": info,
    }


def main(words: Sequence[str]) -> int:
    parser = flags.Parser("eval")
    parser.add_argument(
        "--episodes",
        type=flags.count,
        metavar="N",
        help="episodes to play [default: 10, or 1 with --video]",
    )
    parser.add_argument("--seed", type=flags.count, metavar="S", help="the first episode's seed")
    parser.add_argument("--best", action="store_true", help="the best policy, not the latest")
    flags.add_env_kwargs(parser, "try the policy on a changed task; these override the run's own")
    parser.add_argument("--stochastic", action="store_true", help="sample actions")
    parser.add_argument(
        "--max-steps",
        "--eval-max-steps",
        type=flags.count,
        metavar="N",
        help="most steps in an episode",
    )
    parser.add_argument("--video", metavar="F", help="record the episodes as an .mp4 or .gif")
    parser.add_argument("--json", action="store_true", help="print each episode's results as JSON")
    parser.add_argument("--save-score", action="store_true", help="save a score for `zoo compare`")
    flags.add_saved_run(parser)
    found = parser.read(words)
    other_ways = found.best, found.stochastic, found.seed is not None, found.max_steps
    if found.save_score and any(other_ways):
        parser.error("--save-score takes no --best, --stochastic, --seed or --max-steps")
    if found.save_score and (found.allow_env_change or found.env_kwargs):
        parser.error(
            "--save-score needs the run's own environment, so no --allow-env-change or --env-kwargs"
        )
    changes = flags.keyword_arguments(found.env_kwargs) if found.env_kwargs else None

    usual = scores.EPISODES if found.save_score else 1 if found.video else 10
    episodes = usual if found.episodes is None else found.episodes
    run, code = Path(found.directory).expanduser(), flags.given_code(found)
    with (
        flags.as_typed("eval", words),
        load(run, found.backend, best=found.best, **code) as agent,
        redirect_stdout(sys.stderr),  # what an environment prints must not spoil the JSON
    ):
        result = agent.evaluate(
            episodes,
            not found.stochastic,
            found.seed,
            max_steps=found.max_steps,
            video=found.video,
            env_kwargs=changes,
        )
        if found.save_score:
            scores.write(run, scores.measure(agent, episodes))
    if found.json:
        print(json.dumps(_as_json(result)))
    else:
        print(
            f"{agent.algorithm} on {agent.env_name}: return {result.mean:,.2f} "
            f"(sd {result.std:,.2f}) over {episodes} episode{'s' * (episodes > 1)} "
            f"of {result.lengths.mean():,.0f} steps on average"
        )
        for key in recorded_keys(agent.options):
            if key != SUCCESS and key in result.info:
                print(f"{key}: {number(mean_of(key, result.info[key]))} on average")
        if result.success_rate is not None:
            print(f"success rate: {result.success_rate:.0%}")
        if found.video:
            print(f"Wrote {found.video}.")
    return 0
