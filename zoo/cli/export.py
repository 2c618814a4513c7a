"""zoo export DIR [--format onnx] --out F [--best]"""

from collections.abc import Sequence

from zoo.api import load
from zoo.cli import flags


def main(words: Sequence[str]) -> int:
    parser = flags.Parser("export")
    parser.add_argument("directory", metavar="DIR", help="a run directory")
    parser.add_argument("--format", choices=["onnx"], default="onnx", help="[default: onnx]")
    parser.add_argument("--out", metavar="F", required=True, help="the .onnx file to write")
    parser.add_argument("--best", action="store_true", help="the best policy, not the latest")
    found = parser.read(words)

    with load(found.directory, best=found.best) as agent:
        agent.export(found.out)
    print(f"Wrote the policy of {agent.algorithm} on {agent.env_name} to {found.out}.")
    return 0
