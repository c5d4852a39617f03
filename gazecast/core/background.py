"""Waiting for a call while doing something else."""

from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import TypeVar

Value = TypeVar("Value")


def in_background(call: Callable[[], Value]) -> Future[Value]:
    """Unlike an executor's thread, this one does not keep the process from ending."""
    future: Future[Value] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future
