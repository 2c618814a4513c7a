"""zoo export DIR [--format onnx] --out F [--best]"""

from collections.abc import Sequence

from zoo.api import load
from zoo.cli import flags


def main(words: Sequence[str]) -> int:
    parser = flags.Parser("export")
    parser.add_argument("directory", metavar="DIR", help="a run directory")
    parser.add_argument(
        "--format",
        choices=["onnx", "policy"],
        default="onnx",
        help="policy: a folder for zoo.load, with no observations, actions or logs [default: onnx]",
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
            agent.export(found.out)
    print(f"Wrote the policy of {agent.algorithm} on {agent.env_name} to {found.out}.")
    return 0
