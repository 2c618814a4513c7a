"""zoo eval DIR [--backend B] [--episodes N] [--best] [--json]"""

import json
from collections.abc import Sequence

from zoo.api import load
from zoo.cli import flags


def main(words: Sequence[str]) -> int:
    parser = flags.saved_run_parser("eval")
    parser.add_argument(
        "--episodes", type=flags.count, default=10, metavar="N", help="[default: 10]"
    )
    parser.add_argument("--seed", type=flags.count, metavar="S", help="the first episode's seed")
    parser.add_argument("--best", action="store_true", help="the best policy, not the latest")
    parser.add_argument("--stochastic", action="store_true", help="sample actions")
    parser.add_argument(
        "--max-steps", "--eval-max-steps", type=flags.count, metavar="N", help="cap on an episode"
    )
    parser.add_argument("--json", action="store_true", help="print mean, std, returns and lengths")
    found = parser.read(words)

    wrappers = getattr(found, "wrappers", None)
    with load(
        found.directory, found.backend, env=found.env, wrappers=wrappers, best=found.best
    ) as agent:
        result = agent.evaluate(
            found.episodes, not found.stochastic, found.seed, max_steps=found.max_steps
        )
    if found.json:
        lists = {"returns": result.returns.tolist(), "lengths": result.lengths.tolist()}
        print(
            json.dumps({"mean": result.mean, "std": result.std, **lists, "capped": result.capped})
        )
    else:
        print(
            f"{agent.algorithm} on {agent.env_name}: return {result.mean:,.2f} "
            f"(sd {result.std:,.2f}) over {found.episodes} episodes "
            f"of {result.lengths.mean():,.0f} steps on average"
        )
    return 0
