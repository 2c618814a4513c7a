"""zoo eval DIR [--backend B] [--episodes N] [--best] [--video F] [--json]"""

import json
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

from zoo.api import load
from zoo.cli import flags
from zoo.experiments import scores


def main(words: Sequence[str]) -> int:
    parser = flags.Parser("eval")
    parser.add_argument(
        "--episodes", type=flags.count, metavar="N", help="[default: 10, or 1 with --video]"
    )
    parser.add_argument("--seed", type=flags.count, metavar="S", help="the first episode's seed")
    parser.add_argument("--best", action="store_true", help="the best policy, not the latest")
    parser.add_argument("--stochastic", action="store_true", help="sample actions")
    parser.add_argument(
        "--max-steps", "--eval-max-steps", type=flags.count, metavar="N", help="cap on an episode"
    )
    parser.add_argument("--video", metavar="F", help="record the episodes as an .mp4 or .gif")
    parser.add_argument("--json", action="store_true", help="print mean, std, returns and lengths")
    parser.add_argument("--save-score", action="store_true", help="score it for `zoo compare`")
    flags.add_saved_run(parser)
    found = parser.read(words)
    other_ways = found.best, found.stochastic, found.seed is not None, found.max_steps
    if found.save_score and any(other_ways):
        parser.error("--save-score takes no --best, --stochastic, --seed or --max-steps")
    if found.save_score and found.allow_env_change:
        parser.error("--save-score needs the run's own environment, so no --allow-env-change")

    usual = scores.EPISODES if found.save_score else 1 if found.video else 10
    episodes = usual if found.episodes is None else found.episodes
    run, code = Path(found.directory).expanduser(), flags.given_code(found)
    with (
        flags.as_typed("eval", words),
        load(run, found.backend, best=found.best, **code) as agent,
        redirect_stdout(sys.stderr),  # what an environment prints must not spoil the JSON
    ):
        result = agent.evaluate(
            episodes, not found.stochastic, found.seed, max_steps=found.max_steps, video=found.video
        )
        if found.save_score:
            scores.write(run, scores.measure(agent, episodes))
    if found.json:
        lists = {"returns": result.returns.tolist(), "lengths": result.lengths.tolist()}
        print(
            json.dumps({"mean": result.mean, "std": result.std, **lists, "capped": result.capped})
        )
    else:
        print(
            f"{agent.algorithm} on {agent.env_name}: return {result.mean:,.2f} "
            f"(sd {result.std:,.2f}) over {episodes} episode{'s' * (episodes > 1)} "
            f"of {result.lengths.mean():,.0f} steps on average"
        )
        if found.video:
            print(f"Wrote {found.video}.")
    return 0
