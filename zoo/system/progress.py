"""Return, steps a second and time left: a bar on a terminal, plain lines elsewhere."""

import time
from collections import deque
from contextlib import ExitStack
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from zoo.system.output import tolerant_output

SECONDS_BETWEEN_LINES = 5.0
SECONDS_OF_SPEED = 30.0  # it is a recent average, so that a slow start does not stay in it


class ProgressDisplay:
    def __init__(self, title: str, start: int, goal: int) -> None:
        self.title, self.goal = title, goal
        self.console = Console(stderr=True)
        self.last_line = time.monotonic()
        self.recent = deque([(self.last_line, start)])  # times and steps
        self.text = ""
        self.bar: Progress | None = None
        if self.console.is_terminal:
            columns = TextColumn("{task.description}", markup=False), BarColumn(bar_width=None)
            status = TextColumn("{task.fields[text]}", markup=False)
            self.bar = Progress(*columns, status, console=self.console, auto_refresh=False)
            self.task = self.bar.add_task(title, total=goal, completed=start, text="")

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(tolerant_output())
            if self.bar:
                stack.enter_context(self.bar)
            else:
                stack.callback(self._line)
            self.stack = stack.pop_all()
        return self

    def show(self, steps: int, news: str) -> None:
        now = time.monotonic()
        while len(self.recent) > 1 and now - self.recent[1][0] > SECONDS_OF_SPEED:
            self.recent.popleft()
        then, before = self.recent[0]
        self.recent.append((now, steps))
        speed = (steps - before) / max(now - then, 1e-9)
        left = timedelta(seconds=round(max(self.goal - steps, 0) / speed)) if speed else "?"
        self.text = f"{steps:,}/{self.goal:,}  {news}  {speed:,.0f} steps/s  {left} left"
        if self.bar:
            self.bar.update(
                self.task, completed=steps, total=self.goal, text=self.text, refresh=True
            )
        elif now - self.last_line >= SECONDS_BETWEEN_LINES:
            self._line()

    def _line(self) -> None:
        if self.text:
            print(f"{self.title}  {self.text}", file=self.console.file, flush=True)
        self.last_line, self.text = time.monotonic(), ""

    def __exit__(self, *error: object) -> None:
        self.stack.close()
