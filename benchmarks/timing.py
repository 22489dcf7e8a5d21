"""Timing and printing for the benchmarks, which run as `python benchmarks/NAME.py`."""

import time


def best_time(call, repeats=3, warm_up=True):
    """The shortest wall time of `call` in seconds, and its last result."""
    if warm_up:
        call()
    best = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        best = min(best, time.perf_counter() - start)
    return best, result


def report(case, ours, peer, remark=""):
    """One line: both times, and how many times faster factorcheck is."""
    print(f"{case:<58} ours {ours:8.3f} s   peer {peer:8.3f} s   {peer / ours:7.1f}x   {remark}", flush=True)
