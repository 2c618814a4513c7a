"""`agent.save`: writes the whole run, or only its policy, to a directory."""

from dataclasses import replace

from zoo.envs import lasting
from zoo.settings.classes import without_modules
from zoo.settings.config import PathLike
from zoo.settings.plan import Plan, new_id
from zoo.storage.directory import RunDirectory
from zoo.storage.history import History
from zoo.training.session import Session

# Options that may reveal the user's paths and metrics, and that a policy does not need.
PRIVATE = {"init_from": None, "log_info": (), "eval_metric": "return", "stop_at": None}


def save_run(run: Session, path: PathLike, overwrite: bool) -> None:
    directory = RunDirectory(path, run.plan.id, run.ancestors)
    if run.directory and run.directory.path.resolve() == directory.path.resolve():
        directory = run.directory
    with directory.held(run.steps, overwrite):
        history, header = run.ready().history, run.header()
        directory.save(header, run.parts(), history)
        directory.draw(header, history)


def save_policy(run: Session, path: PathLike, overwrite: bool) -> None:
    """Save the policy only, without any observations, actions, logs, paths or keyword arguments."""
    header = run.header() | {"stopped": None}
    plan = _anonymous(run.plan)
    header["recipe"] = plan.to_json()
    parts = [("latest", run.policy.export())]
    if statistics := lasting.statistics_only(run.environment_state()):
        parts.append(("environment", statistics))
    directory = RunDirectory(path, plan.id, set())
    with directory.held(run.steps, overwrite):
        directory.save(header, parts, History())
        directory.draw(header, History())


def _anonymous(plan: Plan) -> Plan:
    if plan.options.env_kwargs or plan.options.wrappers or ":" in (plan.env_id or ""):
        name = plan.env_name.rpartition(":")[2]
        plan = replace(plan.with_options(env_kwargs={}, wrappers=()), env_id=None, env_name=name)
    if plan.options.encoder:
        plan = plan.with_options(encoder=without_modules(plan.options.encoder), encoder_kwargs={})
    plan = plan.with_options(**PRIVATE, init_best=False, keep_checkpoints=1)
    fingerprint = plan.fingerprint and plan.fingerprint | {"arguments": {}}
    return replace(plan, id=new_id(), fingerprint=fingerprint, origin=None)
