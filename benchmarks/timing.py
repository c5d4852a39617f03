"""Timing, and the rows that report it."""

import os
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

from gazecast.core.results import Column, Result, Table
from gazecast.report.terminal import show

Row = dict[str, Any]
COLUMNS = [
    Column("ours_ms", "gazecast, ms", ",.6g", better="lower"),
    Column("baseline_ms", "baseline, ms", ",.6g"),
    Column("speed_up", "speed-up", ",.2f", better="higher"),
    Column("baseline", "baseline"),
]


def seconds_per_call(function: Callable[[], object], warm_up: int = 2, seconds: float = 3) -> float:
    """The median of rounds that fill about `seconds`. GPU calls are queued in tens, as a program would queue them."""
    on_gpu = torch.cuda.is_available()

    def timed(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            function()
        if on_gpu:
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls

    if warm_up:
        timed(warm_up)
    rounds: list[float] = []
    deadline = time.perf_counter() + seconds
    while not rounds or time.perf_counter() < deadline:
        rounds.append(timed(10 if on_gpu else 1))
    return statistics.median(rounds)


def seconds_once(function: Callable[[], object]) -> float:
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def row(name: str, ours_s: float, baseline: str, baseline_s: float) -> Row:
    return {
        "name": name,
        "ours_ms": 1000 * ours_s,
        "baseline": baseline,
        "baseline_ms": 1000 * baseline_s,
        "speed_up": baseline_s / ours_s,
    }


def remark(name: str, text: str) -> Row:
    return {"name": name, "baseline": text}


def show_rows(rows: list[Row], shower: Callable[[Result], None] = show) -> None:
    hardware = torch.cuda.get_device_name() if torch.cuda.is_available() else f"{os.cpu_count()} CPU cores"
    shower(Result(Table(f"Speed on {hardware}, torch {torch.__version__}", COLUMNS, rows)))
