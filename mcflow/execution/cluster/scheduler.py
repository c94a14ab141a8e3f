"""Running tasks on a Dask cluster whose workers may come, go, and share no disk with the driver."""

import pickle
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

from distributed import KilledWorker
from distributed.comm import CommClosedError

from mcflow.execution.cluster.connection import LOST, ClusterError, ask, client_for, wait_for
from mcflow.execution.cluster.roster import Roster
from mcflow.execution.cluster.worker import Order, build
from mcflow.execution.stopping import Stopped, StopRequest
from mcflow.execution.tasks import Task, Work
from mcflow.execution.threads import POLL_SECONDS, Deliver
from mcflow.notation import format_bytes
from theory.results.case import describe

# Dask also blames tasks that were only waiting on a worker that died, so a task gets more chances.
_CHANCES = 2


@contextmanager
def connect(scheduler: Any, need: int, stop: StopRequest) -> Iterator["Cluster"]:
    """`scheduler` is an address, a scheduler file or a `Client`. A task takes `need` bytes."""
    with client_for(scheduler) as connecting:
        cluster = Cluster(connecting, need)
        # `run` raises it again, once there is a store to resume.
        with suppress(Stopped):
            cluster.admit_those_present(stop)
        yield cluster


class Cluster:
    def __init__(self, connecting: Future[Any], need: int) -> None:
        self._connecting, self._need = connecting, need

    def admit_those_present(self, stop: StopRequest) -> None:
        wait_for([self._connecting], stop)
        self._client = self._connecting.result()
        self._roster = Roster(self._client, self._need)
        self._roster.settle(stop)

    def run(self, work: Work, deliver: Deliver, stop: StopRequest) -> None:
        stop.check()
        # Workers may still be on their way, so tasks are cut for a few at least.
        tasks = work.tasks(max(self._roster.threads, 4))
        computing: dict[Any, Task] = {}
        fetching: dict[Future[Any], Task] = {}
        losses: Counter[tuple[int, range, range]] = Counter()
        try:
            while True:
                self._roster.update()
                room = 2 * self._roster.threads + 1 - len(computing) - len(fetching)
                computing |= {self._submit(task): task for task in islice(tasks, max(room, 0))}
                if not computing and not fetching:
                    return
                for future in [future for future in computing if future.done()]:
                    fetching[self._fetch(future)] = computing.pop(future)
                arrived = [answer for answer in fetching if answer.done()]
                time.sleep(0 if arrived else POLL_SECONDS / 5)
                for answer in arrived:
                    task = fetching.pop(answer)
                    try:
                        result = answer.result()
                    except KilledWorker:
                        losses[key := (task.job_number, task.realizations, task.times)] += 1
                        if losses[key] == _CHANCES:
                            raise ClusterError(self._likely_cause(task)) from None
                        computing[self._submit(task)] = task
                    except (CancelledError, CommClosedError):
                        raise ClusterError(LOST) from None
                    except Exception:
                        self._roster.settle(stop)  # which names a newcomer that is to blame
                        raise
                    else:
                        work.note_pace(task, result)
                        deliver(task, result)
                stop.check()
        finally:
            computing.clear()  # Dask cancels futures that nobody holds

    def _submit(self, task: Task) -> Any:
        order = pickle.dumps(Order(build(), self._need, task))
        try:
            return self._client.submit(pickle.loads, order, key=f"mcflow-{uuid.uuid4().hex}")
        except Exception:
            self._roster.update()  # which tells if the scheduler is gone
            raise

    def _fetch(self, future: Any) -> Future[Any]:
        return ask(self._client, lambda: future)

    def _likely_cause(self, task: Task) -> str:
        return (
            f"workers keep dying on realization {task.realizations.start} of "
            f"{describe(task.case.parameters)}. The likely cause is memory: each thread needs "
            f"about {format_bytes(self._need)}. Or a task outlasts the workers' wall time"
        )
