"""python -I clean.py RUNTIME FOLDER: plays the episodes in each subfolder through its models.

It cannot import this package, and loads each format as docs/export.md says.
"""

import pickle
import sys
from pathlib import Path


def onnx(folder):
    import onnxruntime

    session = onnxruntime.InferenceSession(folder / "policy.onnx")
    names = [output.name for output in session.get_outputs()]
    return lambda feed, layout: dict(zip(names, session.run(None, feed), strict=True))


def pt2(folder):
    import torch

    return _called(torch.export.load(folder / "policy.pt2").module())


def module(folder):
    import torch

    return _called(torch.load(folder / "module.pt", weights_only=False))


def _called(policy):
    import torch
    from torch.utils._pytree import tree_leaves, tree_map

    def call(feed, layout):
        result = policy(*tree_map(lambda name: torch.tensor(feed[name]), layout["arguments"]))
        return dict(zip(layout["outputs"], [x.numpy() for x in tree_leaves(result)], strict=True))

    return call


def keras(folder):
    import keras

    return _as_keras(keras.saving.load_model(folder / "policy.keras"))


def savedmodel(folder):
    import tensorflow as tf

    loaded = tf.saved_model.load(folder / "policy.savedmodel")
    return _as_keras(lambda x: loaded.serve(x))


def _as_keras(policy):
    def call(feed, layout):
        result = policy(feed if len(feed) > 1 else next(iter(feed.values())))
        result = result if isinstance(result, dict) else {layout["outputs"][0]: result}
        return {name: x.numpy() for name, x in result.items()}

    return call


def signature(folder):
    import tensorflow as tf

    loaded = tf.saved_model.load(folder / "policy.savedmodel")

    def call(feed, layout):
        given = {name.replace(".", "_"): tf.constant(x) for name, x in feed.items()}
        result = loaded.signatures["serving_default"](**given)
        return {name: result[name.replace(".", "_")].numpy() for name in layout["outputs"]}

    return call


def tflite(folder):
    from ai_edge_litert.interpreter import Interpreter

    policy = Interpreter(str(folder / "policy.tflite")).get_signature_runner()
    inputs = policy.get_input_details()

    def call(feed, layout):
        given = {name.replace(".", "_"): x for name, x in feed.items()}
        result = policy(**{name: x.astype(inputs[name]["dtype"]) for name, x in given.items()})
        return {name: result[name.replace(".", "_")] for name in layout["outputs"]}

    return call


RUNTIMES = {
    "torch": {pt2: "policy.pt2", module: "module.pt"},
    "tensorflow": {
        keras: "policy.keras",
        savedmodel: "policy.savedmodel",
        signature: "policy.savedmodel",
    },
    "neither": {onnx: "policy.onnx", tflite: "policy.tflite"},
}


def play(policy, layout, episode):
    """The outputs at each step. The state starts at zero, and is then the model's own."""
    found = []
    for feed in episode:
        if found and layout["state"]:
            feed = feed | {layout["state"]: found[-1]["next_state"]}
        found.append(policy(feed, layout))
    return found


if __name__ == "__main__":
    runtime, root = sys.argv[1], Path(sys.argv[2])
    hidden = ["zoo", "backends", "benchmarks", "tests", "gymnasium"]
    if runtime == "neither":
        hidden += ["torch", "tensorflow", "keras", "onnx"]
    sys.modules.update(dict.fromkeys(hidden))
    results = {}
    for folder in sorted(path.parent for path in root.glob("*/episodes.pickle")):
        layout, episodes = pickle.loads((folder / "episodes.pickle").read_bytes())
        for load, file in RUNTIMES[runtime].items():
            if (folder / file).exists():
                print(folder.name, load.__name__, file=sys.stderr, flush=True)
                policy = load(folder)
                results[folder.name, load.__name__] = [play(policy, layout, x) for x in episodes]
    (root / f"{runtime}.pickle").write_bytes(pickle.dumps(results))
