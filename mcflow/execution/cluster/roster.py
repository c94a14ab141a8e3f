"""The workers that a Dask scheduler lists. Each is asked whether it fits, and refused if not."""

import asyncio
import logging
import time
from collections.abc import Awaitable
from concurrent.futures import CancelledError, Future
from functools import partial
from typing import Any

from mcflow.execution.cluster.connection import LOST, ClusterError, ask, wait_for
from mcflow.execution.cluster.worker import build, require_fit
from mcflow.execution.stopping import StopRequest
from theory import InputError

_ADMISSION_SECONDS = 20
_ROLL_CALL_SECONDS = 1.0
_SILENCE_SECONDS = 120


class Roster:
    def __init__(self, client: Any, need: int) -> None:
        self._client, self._need = client, need
        self._workers: dict[str, Any] = {}
        self._admitted: set[str] = set()
        self._admissions: dict[str, Future[Any]] = {}
        self._roll_call: Future[Any] | None = None
        self._called_at, self._waiting = -float("inf"), False

    @property
    def threads(self) -> int:
        return sum(worker["nthreads"] for worker in self._workers.values())

    def settle(self, stop: StopRequest) -> None:
        """Hears from those that are here now. One that is slow to answer is judged later."""
        roll_call = self._call_the_roll()
        wait_for([roll_call], stop)
        self._read_the_roll(roll_call)
        wait_for(list(self._admissions.values()), stop, _ADMISSION_SECONDS)
        self.update()

    def update(self) -> None:
        if self._client.status != "running":
            raise ClusterError(LOST)
        if self._roll_call is None:
            if time.monotonic() - self._called_at > _ROLL_CALL_SECONDS:
                self._call_the_roll()
        elif self._roll_call.done():
            self._read_the_roll(self._roll_call)
        for address, answer in list(self._admissions.items()):
            if answer.done():
                del self._admissions[address]
                self._judge(address, answer)

    def _call_the_roll(self) -> Future[Any]:
        def workers() -> Awaitable[Any]:
            return asyncio.wait_for(self._client.scheduler.identity(n_workers=-1), _SILENCE_SECONDS)

        self._roll_call, self._called_at = ask(self._client, workers), time.monotonic()
        return self._roll_call

    def _read_the_roll(self, answer: Future[Any]) -> None:
        if answer.cancelled() or answer.exception():
            raise ClusterError(LOST)
        self._workers, self._roll_call = answer.result()["workers"], None
        self._admitted &= self._workers.keys()
        for address in self._workers.keys() - self._admitted - self._admissions.keys():
            self._admissions[address] = self._ask_to_fit(address)
        if not self._workers and not self._waiting:
            logging.getLogger(__name__).warning("the cluster has no workers; waiting for one.")
        self._waiting = not self._workers

    def _ask_to_fit(self, address: str) -> Future[Any]:
        question = partial(self._client.run, require_fit, build(), self._need, workers=[address])
        return ask(self._client, question)

    def _judge(self, address: str, answer: Future[Any]) -> None:
        try:
            answer.result()
        except (OSError, CancelledError):
            return  # it has died or is silent, and is asked again for as long as it is listed
        except InputError:
            raise
        except Exception as error:  # Dask hands on a failure to unpickle as a plain Exception
            name = self._workers.get(address, {}).get("name", address)
            raise InputError(f"worker {name} lacks this release of mcflow: {error}") from None
        self._admitted.add(address)
