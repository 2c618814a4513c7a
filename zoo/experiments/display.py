"""One line of progress for all the runs of an experiment."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Self

from zoo.experiments.jobs import Job
from zoo.system.progress import ProgressDisplay


def steps_so_far(job: Job) -> int:
    with suppress(OSError, ValueError, IndexError):
        last = (job.directory / "progress.csv").read_bytes().splitlines()[-1]
        return min(int(last.partition(b",")[0]), job.until)
    return 0


class Display:
    def __init__(self, title: str, jobs: Sequence[Job], shown: bool) -> None:
        self.title, self.count, self.shown = title, len(jobs), shown
        self.goal = sum(job.until for job in jobs)
        self.before = {job.directory: steps_so_far(job) for job in jobs if shown}
        self.stack, self.reported = ExitStack(), 0
        self.bar: ProgressDisplay | None = None

    def show(
        self, waiting: Sequence[Job], active: Sequence[Job], failed: Mapping[str, Exception]
    ) -> None:
        if not self.shown:
            return
        for directory, reason in list(failed.items())[self.reported :]:
            print(f"Failed: {directory}: {reason}", file=sys.stderr)
        self.reported = len(failed)
        left = sum(job.until - self.before[job.directory] for job in waiting)
        steps = self.goal - left - sum(job.until - steps_so_far(job) for job in active)
        if self.bar is None:
            self.bar = self.stack.enter_context(ProgressDisplay(self.title, steps, self.goal))
        done = self.count - len(waiting) - len(active) - len(failed)
        self.bar.show(steps, f"{done}/{self.count} runs" + f", {len(failed)} failed" * bool(failed))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.stack.close()
