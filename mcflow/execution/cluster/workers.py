"""Running tasks on a Dask cluster whose workers may come, go, and share no disk with the driver.

A worker is admitted, and gets tasks, if it has enough memory and can load the `Parcel` of the run's
functions and models. The scheduler or a worker may hang, so all requests run on the Dask client's
event loop. The driver, which is the user's process, only polls for the answers.
"""

import asyncio
import logging
import math
import pickle
import time
import uuid
from collections.abc import Callable, Collection, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, Self

from distributed import KilledWorker
from distributed.client import FutureCancelledError

from mcflow.execution.cluster import orders
from mcflow.execution.cluster.connection import LOST, ClusterError, client_for
from mcflow.execution.driver import POLL_SECONDS, Submit, Workers
from mcflow.execution.parcel import Parcel, Shared
from mcflow.execution.resources import INTERPRETER_BYTES
from mcflow.execution.stopping import Stopped, StopRequest
from mcflow.execution.tasks import Answer, Backlog, Task
from mcflow.notation import format_bytes
from theory import InputError
from theory.results.case import describe

# A run waits up to this long at its start for workers to be admitted. Slower workers join later.
ADMISSION_SECONDS = 20
_ROLL_CALL_SECONDS = 0.5
_SILENCE_SECONDS = 120
# A task is tried up to this many times, since Dask fails even the queued tasks of a dead worker.
_CHANCES = 4
_USABLE_SHARE = 0.8  # Dask pauses a worker at this fraction of its memory limit

_log = logging.getLogger(__name__)


class _Gone(Exception):
    """The workers that were to run a call have died or left."""


class Cluster(Workers):
    """The workers of a Dask cluster.

    `scheduler` is an address, a scheduler file or a `Client`. One task needs `need` bytes.
    """

    name = "a Dask cluster"

    def __init__(
        self, scheduler: Any, need: int, shared: Shared, parcel: Parcel, cores: int
    ) -> None:
        self._scheduler, self._need, self._shared, self._parcel = scheduler, need, shared, parcel
        self._cores = cores  # the core count to assume until the cluster has listed its workers
        self._listed: dict[str, int] | None = None  # each worker's thread count, by its address
        self._admissions, self._admitted = dict[str, asyncio.Task[None]](), set[str]()
        # A refusal is a pair: why a worker was not admitted, and whether that ends the run.
        self._refusals, self._has_served = list[tuple[str, bool]](), False

    @property
    def window(self) -> int:  # type: ignore[override]
        return 2 * sum((self._listed or {}).get(each, 0) for each in [*self._admitted]) + 1

    def layout(self, backlog: Backlog) -> tuple[int, int]:
        # Plan for at least 4 tasks at once, since more workers may still join.
        return self._cores if self._listed is None else max(self.window // 2, 4), 1

    @contextmanager
    def started(self, stop: StopRequest) -> Iterator[Self]:
        with client_for(self._scheduler, stop) as self._client, self._on_the_loop() as begin:
            if self._client:
                self._roll = begin(self._keep_the_roll())
                # Ignore a request to stop for now, since there is no store to resume from yet. The
                # request stays pending, and a later check raises `Stopped` again.
                with suppress(Stopped):
                    self._admit_those_present(stop)
            yield self

    def _admit_those_present(self, stop: StopRequest) -> None:
        deadline = time.monotonic() + ADMISSION_SECONDS
        while self._listed is None or self._is_asking():
            if self._roll.done() or (self._listed is not None and time.monotonic() > deadline):
                break
            stop.check()
            time.sleep(POLL_SECONDS / 5)
        for refusal, _ in self._refusals:
            raise InputError(refusal)
        self.tend()

    def tend(self) -> None:
        if self._roll.done() or self._client.status != "running":
            raise ClusterError(LOST)
        while self._refusals:
            refusal, ends_the_run = self._refusals.pop(0)
            if ends_the_run:
                raise ClusterError(refusal)
            _log.warning("%s. It is turned away.", refusal)

    @contextmanager
    def serving(self, backlog: Backlog) -> Iterator[Submit]:
        with self._on_the_loop() as begin:
            yield lambda task: begin(self._computed(task, self._shared.packed(task)))

    @contextmanager
    def _on_the_loop(self) -> Iterator[Callable[[Coroutine[Any, Any, Any]], Future[Any]]]:
        """Yields a function that starts a coroutine on the client's event loop.

        Leaving the context cancels the coroutines that are still running.
        """
        going = set[Future[Any]]()

        def begin(coroutine: Coroutine[Any, Any, Any]) -> Future[Any]:
            future = asyncio.run_coroutine_threadsafe(coroutine, self._client.loop.asyncio_loop)
            going.add(future)
            future.add_done_callback(going.discard)
            return future

        try:
            yield begin
        finally:
            for future in [*going]:
                future.cancel()

    async def _keep_the_roll(self) -> None:
        """Polls the list of workers and admits or refuses new ones, until the scheduler is lost."""
        is_waiting = False
        try:
            while True:
                listed = await asyncio.wait_for(self._client.nthreads(), _SILENCE_SECONDS)
                for address in self._admissions.keys() - listed.keys():
                    self._forget(address)
                if listed.keys() - self._admissions.keys():
                    info = await asyncio.to_thread(self._client.scheduler_info, n_workers=-1)
                    for address in info["workers"].keys() - self._admissions.keys():
                        admission = self._admit(address, info["workers"][address])
                        self._admissions[address] = asyncio.create_task(admission)
                self._listed = listed
                was_waiting, is_waiting = is_waiting, not self._admitted and not self._is_asking()
                if is_waiting and not was_waiting and not self._refusals:
                    _log.warning("the cluster has no workers that fit; waiting for one.")
                await asyncio.sleep(_ROLL_CALL_SECONDS)
        finally:
            for address in [*self._admissions]:
                self._forget(address)

    def _is_asking(self) -> bool:
        return not all(each.done() for each in [*self._admissions.values()])

    def _forget(self, address: str) -> None:
        """Drops a worker's admission, so that it is checked again if it is still there."""
        self._admitted.discard(address)
        if admission := self._admissions.pop(address, None):
            admission.cancel()

    async def _admit(self, address: str, worker: dict[str, Any]) -> None:
        """Admits or refuses a worker, given the scheduler's record of it."""
        usable = _USABLE_SHARE * (worker["memory_limit"] or math.inf) - INTERPRETER_BYTES
        if self._need > (share := max(usable, 0) / worker["nthreads"]):
            too_small = (
                f"worker {worker['name']} has {format_bytes(int(share))} of memory for each thread "
                f"within Dask's margin, but a task needs {format_bytes(self._need)}; give it more "
                "memory, or fewer threads"
            )
            self._refusals.append((too_small, False))
            return
        try:
            order = orders.order(orders.admit, self._parcel)
            refusal = await self._result(order, [address], self._admissions)
        except (_Gone, ClusterError):
            return
        except Exception as error:  # the worker could not even unpickle the request
            refusal = f"lacks this release of mcflow: {error}"
        if refusal:
            # Workers are usually alike, so a refusal ends the run if no worker was ever admitted.
            self._refusals.append((f"worker {worker['name']} {refusal}", not self._has_served))
        else:
            self._admitted.add(address)
            self._has_served = True

    async def _computed(self, task: Task, packed: bytes) -> Answer:
        order, losses = orders.order(orders.compute, self._parcel.run, packed), 0
        while losses < _CHANCES:
            if not self._admitted:
                await asyncio.sleep(POLL_SECONDS)
                continue
            try:
                answer = await self._result(order, [*self._admitted], self._admitted)
            except _Gone:
                losses += 1
                continue
            if not isinstance(answer, str):
                return answer
            # The answer is the address of a worker that no longer knows this run, because it was
            # restarted or has since served several others. Have it admitted again.
            self._forget(answer)
        raise ClusterError(
            f"workers keep dying on realization {task.realizations.start} of "
            f"{describe(task.plans[0].case.parameters)}. The likely cause is memory: each thread "
            f"needs about {format_bytes(self._need)}. Or a task outlasts the workers' wall time"
        )

    async def _result(self, order: bytes, allowed: list[str], present: Collection[str]) -> Any:
        """Returns the result of running `order` on a worker whose address is in `allowed`.

        Raises `_Gone` if that worker dies, or once no allowed address is left in `present`.
        """
        key = f"mcflow-{uuid.uuid4().hex}"
        try:
            future = self._client.submit(pickle.loads, order, key=key, workers=allowed)
        except Exception:
            raise ClusterError(LOST) from None
        answer = asyncio.ensure_future(future)
        try:
            while not (await asyncio.wait([answer], timeout=_ROLL_CALL_SECONDS))[0]:
                if not any(address in present for address in allowed):
                    raise _Gone
            return answer.result()
        except KilledWorker:
            raise _Gone from None
        except (FutureCancelledError, OSError):
            raise ClusterError(LOST) from None
        finally:
            answer.cancel()
            future.release()  # this cancels the task if it is still running
