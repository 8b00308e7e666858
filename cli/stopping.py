"""Ending a command soon after Ctrl-C, whatever it is in the middle of."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from .messages import say

STOPPED = 130
GRACE_SECONDS = 1.2
_SHOW_CURSOR = "\x1b[?25h"


def promptly(run: Callable[[], int], way_on: str) -> int:
    """The status that `run` gives, or STOPPED.

    Python raises KeyboardInterrupt only between its own instructions, so a long compiled call would not
    notice. A thread hears of the signal at once, and ends the process if it has not wound down in time.
    That is as safe as any crash.
    """
    if threading.current_thread() is not threading.main_thread():
        return run()
    pressed, ended = threading.Event(), threading.Event()
    listener, bell = socket.socketpair()
    bell.setblocking(False)

    def watch() -> None:
        while heard := listener.recv(1):
            if heard[0] == signal.SIGINT:
                pressed.set()
                if not ended.wait(GRACE_SECONDS):
                    if sys.stderr.isatty():
                        print(_SHOW_CURSOR, file=sys.stderr)  # a progress bar hides it
                    say(way_on)
                    os._exit(STOPPED)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    before, status = signal.set_wakeup_fd(bell.fileno()), STOPPED
    try:
        with suppress(KeyboardInterrupt):
            status = run()
    except Exception:
        if not pressed.wait(0.05):  # DuckDB and Numba turn the interrupt into errors of their own
            raise
    finally:
        signal.set_wakeup_fd(before)
        ended.set()
        bell.close()
        watcher.join()
        listener.close()
    if status == STOPPED or (status and pressed.is_set()):
        say(way_on)
        return STOPPED
    return status
