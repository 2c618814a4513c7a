"""`zoo.check_parity` and `zoo.replay_parity`."""

import json
import re
import shlex
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from zoo.algorithms import registry
from zoo.algorithms.base import OnPolicy
from zoo.envs.source import EnvLike
from zoo.errors import OptionError, RunError, suggest
from zoo.parity import compiled, encoders, failure, free, functions, shadow, tasks, update
from zoo.parity.pair import Pair
from zoo.parity.report import Report
from zoo.parity.results import Result
from zoo.settings.config import PathLike, as_path, read_config

CHECKS = ("functions", "update", "shadow", "free")
ALL_CHECKS = (*CHECKS, "compiled")  # "compiled" checks float32 only
NEED_BOTH = ("shadow", "free", "compiled")
DTYPES = ("float64", "float32")


def check_parity(
    algorithm: str | None = None,
    env: EnvLike | None = None,
    backend: str | None = None,
    *,
    checks: str | Sequence[str] = ALL_CHECKS,
    out: PathLike | None = None,
    config: PathLike | None = None,
    progress: Callable[[str], Any] | None = None,
    **options: Any,
) -> Report:
    """Check that both backends compute the same thing. The report is true if they do.

    The arguments are those of `zoo.make`. With no algorithm, all are checked; with no environment,
    on a built-in one. `backend` is the one that trains in the shadow run; by default each takes a
    turn. `total_steps` is the length of the runs. The float64 results decide the verdict. Unless
    `dtype` is "float64", compiled float32 updates must pass too, and the gaps of float32 runs are
    reported without a limit.

    The folder `out` gets report.json, gaps.png and any failing step. An
    algorithm that has only one backend is compared with its spec. Given an `encoder` for each
    backend, it first compares those two, layer by layer; `checks="encoder"` does only that.
    """
    checks = [checks] if isinstance(checks, str) else list(checks)
    for name in checks or [""]:
        if name not in (*ALL_CHECKS, "encoder"):
            hint = suggest(str(name), ALL_CHECKS)
            raise OptionError(f"Unknown check {name!r}.{hint} Choose from {', '.join(ALL_CHECKS)}.")
    given = ({} if config is None else read_config(config)) | options
    if given.get("dtype", "float32") not in DTYPES:
        raise OptionError(f"dtype cannot be {given['dtype']!r}. Choose float64 or float32.")
    dtypes = DTYPES[:1] if given.get("dtype") == "float64" else DTYPES
    backend = backend or given.get("backend")
    named = algorithm or given.get("algorithm")
    backends = _backends(named)
    leaders = [registry.choose_backend(backend, named)] if backend else backends
    unjudged = []
    if len(backends) == 1:
        alone = f"{named} has a learner for {backends[0]} only"
        if not (checks := [name for name in checks if name not in NEED_BOTH]):
            raise OptionError(f"{alone}, and these checks need two. Run functions or update.")
        unjudged.append(
            f"{alone}, so it was compared with the spec alone. The shadow, free and compiled "
            "checks need two backends, so neither a real training run nor float32 was checked."
        )

    own = encoders.classes(given, backends, env, checks)

    with Pair(backends=backends) as pair:
        # The spec has no custom encoder, so the algorithm is checked with the built-in one.
        built_in = {"encoder": None} if own else {}
        chosen = tasks.choose(algorithm, env, config, options | built_in)
        directory = None if out is None else _claim(as_path(out, "out"))
        report = Report([], directory, unjudged=unjudged)
        for task in chosen:
            for result in run(pair, task, checks, leaders, dtypes, progress, own):
                report.results.append(result)
                if result.trial is not None:
                    _save_failure(report, pair, result)
    if out is not None and report.directory:
        text = json.dumps(report.to_json())
        (report.directory / "report.json").write_text(text, encoding="utf-8")
        if any(result.curve for result in report.results):
            report.plot(report.directory / "gaps.png")
    return report


def _backends(name: str | None) -> tuple[str, ...]:
    """The backends to check. These checks need more of a spec than training does."""
    if name is None:
        return registry.BACKENDS
    kind = registry.algorithm(name)
    needed = ["targets", "losses", "step"]
    if issubclass(kind, OnPolicy):
        needed.append("estimate")
    if missing := [key for key in needed if not hasattr(kind.spec, key)]:
        raise OptionError(f"Parity needs {', '.join(missing)} in the spec of {name}. Add them.")
    return registry.backends_of(name)


def run(
    pair: Pair,
    task: tasks.Task,
    checks: Sequence[str] = CHECKS,
    leaders: Sequence[str] = registry.BACKENDS,
    dtypes: Sequence[str] = DTYPES,
    progress: Callable[[str], Any] | None = None,
    own: dict[str, Any] | None = None,
) -> Iterator[Result]:
    """One task's results, narrowest check first. Float32 has one shadow run and the free run."""
    if own:
        if progress:
            progress(f"{task.name} on {task.env_name}: the two encoders")
        yield (compared := encoders.check(pair, task, own))
        if not compared.passed:
            return
    for dtype in dtypes:
        proof = dtype == "float64"
        jobs: list[tuple[str, Callable[..., list[Result]], tuple[Any, ...]]] = [
            *([("functions", functions.check, ()), ("update", update.check, ())] if proof else []),
            *(("shadow", shadow.check, (task, x)) for x in (leaders if proof else leaders[-1:])),
            ("free", free.check, (task,)),
        ]
        if jobs := [job for job in jobs if job[0] in checks]:
            pair.open(task.name, task.algorithm(dtype), task.steps)
        for name, check, arguments in jobs:
            if progress:
                progress(f"{task.name} on {task.env_name}: {name}, {dtype}")
            yield from _labelled(check(pair, *arguments), pair, task.env_name)
    if "compiled" in checks and "float32" in dtypes:
        if progress:
            progress(f"{task.name} on {task.env_name}: compiled, float32")
        yield from _labelled(compiled.check(pair, task), pair, task.env_name)


def replay_parity(path: PathLike, algorithm: str | None = None) -> Report:
    """Repeat a saved failure, and compare each backend with the spec on its state and batch.

    An algorithm that is not built in must be named again, as `module:Class`.
    """
    about, saved, trial = failure.load(as_path(path, "A failure"), algorithm)
    with Pair(backends=_backends(about["algorithm"])) as pair:
        pair.open(about["algorithm"], saved, about["steps"])
        return Report(_labelled(failure.replay(pair, trial, about["where"]), pair, about["env"]))


def _labelled(results: list[Result], pair: Pair, env: str) -> list[Result]:
    for result in results:
        result.algorithm, result.env, result.compiled = pair.name, env, pair.compiled
    return results


def _claim(directory: Path) -> Path:
    try:
        directory.mkdir(parents=True, exist_ok=True)
        taken = any(directory.iterdir())
    except OSError as error:
        raise RunError(f"Cannot make {directory}: {error.strerror}. Choose another.") from error
    if taken:
        raise RunError(f"{directory} is not empty. Choose a new folder for the report.")
    return directory


def _save_failure(report: Report, pair: Pair, result: Result) -> None:
    report.directory = report.directory or Path(tempfile.mkdtemp(prefix="zoo-parity-"))
    name = re.sub(r"\W+", "-", f"{result.algorithm} {result.check} {result.detail}")
    failure.save(report.directory / name, pair, result)
    own = [] if registry.is_built_in(pair.name) else [pair.name]
    result.replay = shlex.join(["zoo", "parity", *own, "--replay", str(report.directory / name)])
