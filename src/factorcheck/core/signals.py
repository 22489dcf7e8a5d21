"""The signals that ask a process to stop: Ctrl-C, `kill` or a scheduler's limit, and a closed terminal."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def on_stop(handler: Callable[[int], None]) -> Iterator[None]:
    """Hand those signals to `handler` meanwhile. One that is ignored, as under nohup, stays ignored."""
    is_main = threading.current_thread() is threading.main_thread()
    heeded = [stop for stop in _STOPS if is_main and signal.getsignal(stop) not in (signal.SIG_IGN, None)]
    earlier = {stop: signal.signal(stop, lambda number, _: handler(number)) for stop in heeded}
    try:
        yield
    finally:
        for stop, action in earlier.items():
            signal.signal(stop, action)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put them off until the enclosed work is done."""
    waiting: list[int] = []
    try:
        with on_stop(waiting.append):
            yield
    finally:
        if waiting:
            signal.raise_signal(waiting[0])
