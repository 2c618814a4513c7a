"""An Optuna study in a folder, which a later process can take up where it stopped."""

import json
from pathlib import Path
from typing import Any

from zoo.algorithms.base import SearchSpace
from zoo.envs.fingerprint import difference
from zoo.errors import RunError
from zoo.experiments.records import STUDY
from zoo.seam import State
from zoo.system.extras import needs

STARTUP_TRIALS = 5  # drawn at random, and never pruned


class Study:
    """The caller holds the folder's lock. A resumed study must have the same `identity`."""

    def __init__(self, folder: Path, identity: dict[str, Any], space: SearchSpace) -> None:
        self.optuna = optuna = needs("optuna", "tune")
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        from sqlalchemy import URL  # Optuna's own dependency

        where = URL.create("sqlite", database=str(folder / STUDY)).render_as_string()
        self.study = optuna.create_study(
            study_name="zoo",
            storage=where,
            direction="maximize",
            pruner=optuna.pruners.MedianPruner(STARTUP_TRIALS),
            load_if_exists=True,
        )
        saved = self.study.user_attrs.get("identity", identity)
        saved["searched"] = json.dumps(json.loads(saved["searched"]), sort_keys=True)
        reported = any(trial.intermediate_values for trial in self.study.trials)
        saved["metric"] = saved.get("metric", "return") if reported else identity["metric"]
        if changed := [
            name for name in identity if saved.get(name, identity[name]) != identity[name]
        ]:
            raise RunError(
                f"{folder} holds a study whose {changed[0]} is {saved.get(changed[0])!r}, not "
                f"{identity[changed[0]]!r}. Choose another folder."
            )
        self.study.set_user_attr("identity", identity)
        self.space = space

    def note_environment(self, fingerprint: State | None, total: int) -> None:
        """If the environment has changed, earlier trials can neither win nor cause pruning."""
        study = self.study
        if difference(study.user_attrs.get("fingerprint"), fingerprint):
            if len(study.trials) >= total:
                raise RunError(
                    f"All {len(study.trials)} trials were scored before the environment changed. "
                    "Raise trials, so that there are new ones to choose from."
                )
            for trial in self._unfinished():
                self.fail(trial, "The environment changed.")
            study.set_user_attr("outdated_trials", len(study.trials))
        study.set_user_attr("fingerprint", fingerprint)
        if study.user_attrs.get("outdated_trials"):
            study.pruner = self.optuna.pruners.NopPruner()

    def _unfinished(self) -> list[Any]:
        return [self.optuna.Trial(self.study, x._trial_id) for x in self._in_state("RUNNING")]

    def _in_state(self, name: str) -> list[Any]:
        return self.study.get_trials(states=[self.optuna.trial.TrialState[name]])

    def ask(self, count: int, total: int) -> list[Any]:
        """The trials that were cut short, else up to `count` new ones."""
        study, optuna = self.study, self.optuna
        trials = self._unfinished()
        trials = trials or [study.ask() for _ in range(min(count, total - len(study.trials)))]
        for trial in trials:
            # Seeded by the trial, so a resumed study does not draw its first trials again.
            study.sampler = optuna.samplers.TPESampler(
                n_startup_trials=STARTUP_TRIALS, seed=trial.number
            )
            for name, values in self.space.items():
                if isinstance(values, tuple):
                    trial.suggest_float(name, *values, log=True)
                else:
                    trial.suggest_categorical(name, values)
        return trials

    def goes_on(self, trial: Any, rung: int, score: float, last: bool) -> bool:
        """Report a trial's score at a rung. The trial is pruned if it is below the median there."""
        if rung not in self.study.trials[trial.number].intermediate_values:
            trial.report(score, rung)
        if last:
            self.study.tell(trial, score)
        elif trial.should_prune():
            self.study.tell(trial, state=self.optuna.trial.TrialState.PRUNED)
        else:
            return True
        return False

    def fail(self, trial: Any, reason: str) -> None:
        trial.set_user_attr("reason", reason)
        self.study.tell(trial, state=self.optuna.trial.TrialState.FAIL)

    def best(self) -> Any:
        outdated = self.study.user_attrs.get("outdated_trials", 0)
        complete = [trial for trial in self._in_state("COMPLETE") if trial.number >= outdated]
        if not complete:
            reason = self.study.trials[-1].user_attrs.get("reason")
            raise RunError(f"Every trial failed. The last: {reason}")
        return max(complete, key=lambda trial: trial.value)
