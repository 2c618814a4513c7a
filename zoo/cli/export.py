"""zoo export DIR [--format FORMAT] --out F [--best]"""

from collections.abc import Sequence

from zoo.api import load
from zoo.cli import flags
from zoo.export.formats import FORMATS


def main(words: Sequence[str]) -> int:
    parser = flags.Parser("export")
    parser.add_argument("directory", metavar="DIR", help="a run directory")
    parser.add_argument(
        "--format",
        choices=[*FORMATS, "policy"],
        help="savedmodel is a folder for TensorFlow; policy is a folder for zoo.load, with no "
        "observations, actions or logs [default: the suffix of --out]",
    )
    parser.add_argument("--out", metavar="F", required=True, help="the file or folder to write")
    parser.add_argument("--best", action="store_true", help="the best policy, not the latest")
    flags.add_own_code(parser)
    found = parser.read(words)

    code = flags.given_code(found)
    with flags.as_typed("export", words), load(found.directory, best=found.best, **code) as agent:
        if found.format == "policy":
            agent.save(found.out, policy_only=True)
        else:
            agent.export(found.out, found.format)
    print(f"Wrote the policy of {agent.algorithm} on {agent.env_name} to {found.out}.")
    return 0
