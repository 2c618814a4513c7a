"""Reads a checkpoint of an earlier format as the present one. The files stay as they are."""

from zoo.seam import State

# Options that format 1 lacked, with the values that reproduce its behaviour.
FORMAT_1_OPTIONS = {"obs_epsilon": 1e-8, "normalize_reward": False, "image_encoder": "pixels"}


def _from_format_1(manifest: State) -> State:
    recipe = manifest["recipe"]
    options = FORMAT_1_OPTIONS | recipe["options"]
    if options["vec_env"] == "sync":  # it was the default
        options["vec_env"] = "auto"
    if "buffer_size" in options:
        options["her"] = False
    taken = manifest["steps"] - manifest["overshoot"]
    manifest["recipe"] = recipe | {
        "options": options,
        "fingerprint": None,
        "preset": None,
        "automatic": [],
        "extensions": int(taken > (options["total_steps"] or taken)),
        "open_ended": False,
        "origin": None,
    }
    parts = manifest["parts"]
    episodes, count = parts["training"]["state"]["episodes_in_progress"], options["n_envs"]
    episodes |= {"seeded_from": [{}] * count, "lasting": [{}] * count, "earlier": [None] * count}
    episodes["counters"] = {}
    if "rollout" in parts["training"]["state"]:
        parts["training"]["state"]["idle"] = []
    if "best" in parts:
        scored_on = {"fingerprint": None, "eval_max_steps": options["eval_max_steps"]}
        parts["best"]["state"] |= {"scored_on": scored_on, "environment": {}}
    return manifest


STEPS = {1: _from_format_1}  # each upgrades to the next format


def migrated(manifest: State) -> State:
    while manifest["format"] in STEPS:
        manifest = STEPS[manifest["format"]](manifest) | {"format": manifest["format"] + 1}
    return manifest
