"""Lessons that wait, in memory and in order, while another process writes to their model."""

import time
from collections import deque
from concurrent.futures import Future
from typing import NamedTuple

from spamnb.errors import Busy
from spamnb.model.learn.lessons import Lesson

MOST_LESSONS = 2000
LONGEST_WAIT_SECONDS = 600


class Task(NamedTuple):
    """The lessons of one request."""

    user: str | None
    lessons: list[Lesson]
    stored: Future[list[str]]  # their outcomes
    since: float

    def is_overdue(self) -> bool:
        return time.time() > self.since + LONGEST_WAIT_SECONDS


class Backlog:
    """A queue of tasks for each model. Its length is the number of lessons in them all."""

    def __init__(self) -> None:
        self._tasks: dict[str, deque[Task]] = {}
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def models(self) -> list[str]:
        """List the models that have tasks, with the one whose turn is next first."""
        return list(self._tasks)

    def add(self, db: str, task: Task) -> None:
        """Queue a task, or raise Busy. Its lessons are dated, so that later ones outrank them."""
        if self._size + len(task.lessons) > MOST_LESSONS:
            raise Busy("the model is busy, and too many lessons are waiting; try again soon")
        dated = [lesson.dated(task.since) for lesson in task.lessons]
        task.stored.set_running_or_notify_cancel()  # it is stored even if nobody waits
        self._tasks.setdefault(db, deque()).append(task._replace(lessons=dated))
        self._size += len(dated)

    def send_to_back(self, db: str) -> None:
        """Make a model the last to have its turn."""
        self._tasks[db] = self._tasks.pop(db)

    def first(self, db: str) -> Task | None:
        return self._tasks[db][0] if db in self._tasks else None

    def drop_first(self, db: str) -> None:
        self._size -= len(self._tasks[db].popleft().lessons)
        if not self._tasks[db]:
            del self._tasks[db]
