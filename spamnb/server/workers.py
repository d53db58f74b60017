"""A worker, which is one process, as the server sees it: a queue of jobs, sent in batches."""

import logging
import queue
import threading
from concurrent.futures import Future

from spamnb.errors import SpamnbError
from spamnb.reading.worker import Worker
from spamnb.server import worker_main
from spamnb.server.jobs import Assignment, Job, Report, Settings

_IDLE_SECONDS = 1  # after which no model is held open, so that its file may be replaced
_STUCK_SECONDS = 60

_Queued = tuple[Job, Future[object]]

log = logging.getLogger("spamnb")


class WorkerDied(SpamnbError):
    """The process ended during a batch. Any of that batch's mail may be the cause."""


class WorkerQueue:
    """Has one process do its jobs in order, and replaces that process if it dies."""

    def __init__(self, settings: Settings, *, batch_size: int) -> None:
        """Fork the process. No thread may have started yet, in this queue or any other."""
        self.open_models = 0
        self._settings = settings
        self._batch_size = batch_size
        self._process: Worker | None = Worker(worker_main.do)
        self._waiting: queue.SimpleQueue[_Queued | None] = queue.SimpleQueue()
        self._in_hand = 0
        self._is_stopping = False
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __len__(self) -> int:
        """Count the jobs that are not answered yet."""
        return self._waiting.qsize() + self._in_hand

    def start(self) -> None:
        self._thread.start()

    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def submit(self, job: Job) -> Future[object]:
        """Queue a job. Cancelling its future withdraws it, unless it has begun."""
        answer: Future[object] = Future()
        self._waiting.put((job, answer))
        return answer

    def stop(self, seconds: float) -> None:
        """Have the process close its models and end. Wait only so long for that."""
        self._is_stopping = True
        self._waiting.put(None)
        self._thread.join(seconds)

    def _run(self) -> None:
        while not self._is_stopping:
            self._answer(self._next_batch())
        self._close_models()
        if self._process:
            self._process.end()

    def _next_batch(self) -> list[_Queued]:
        """Wait for jobs. If none come soon, have the models closed meanwhile."""
        try:
            taken = [self._waiting.get(timeout=_IDLE_SECONDS)]
        except queue.Empty:
            self._close_models()
            taken = [self._waiting.get()]
        while len(taken) < self._batch_size and not self._waiting.empty():
            taken.append(self._waiting.get())
        return [each for each in taken if each and each[1].set_running_or_notify_cancel()]

    def _close_models(self) -> None:
        """Close them a few at a time, until all are closed or a job comes."""
        while self._process and self._ask([]) and self.open_models:
            if not (self._waiting.empty() or self._is_stopping):
                return

    def _answer(self, batch: list[_Queued]) -> None:
        if not batch:
            return
        self._in_hand = len(batch)
        report = self._ask([job for job, _ in batch])
        self._in_hand = 0
        for number, (_, future) in enumerate(batch):
            answer = report.answers[number] if report else WorkerDied("a worker process died")
            if isinstance(answer, Exception):
                future.set_exception(answer)
            else:
                future.set_result(answer)

    def _ask(self, batch: list[Job]) -> Report | None:
        """Return the process's report, or None if it has died or is stuck."""
        try:
            self._process = self._process or Worker(worker_main.__name__)
        except OSError:  # out of processes or descriptors, which may pass
            return None
        report: Report | None = self._process.ask(Assignment(self._settings, batch), _STUCK_SECONDS)
        if not report:
            if not self._is_stopping:
                log.warning("a worker died or was stuck; another takes its place")
            self._process.end()
            self._process = None
        self.open_models = report.open_models if report else 0
        return report
