"""Stop within seconds at a signal. Only the command line installs handlers."""

import os
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from distml.app.cli.messages import complain

RESUMABLE, INTERRUPTED = 75, 130

_SIGNALS = [sent for sent in signal.Signals if sent.name in ("SIGINT", "SIGTERM", "SIGUSR1")]
_GRACE_SECONDS = 4


class Stopped(KeyboardInterrupt):
    """The command ended early, through no fault of its input or its cluster."""

    def __init__(self, cause: str, code: int) -> None:
        super().__init__(cause)
        self.code = code

    @classmethod
    def by_signal(cls, number: int, has_checkpoints: bool) -> "Stopped":
        is_interrupt = number == signal.SIGINT
        cause = "interrupted" if is_interrupt else f"stopped by {signal.Signals(number).name}"
        if not has_checkpoints:
            return cls(cause, INTERRUPTED)
        return cls(f"{cause}; the same command resumes", INTERRUPTED if is_interrupt else RESUMABLE)


@contextmanager
def stopping_at_signals(*, has_checkpoints: bool) -> Iterator[None]:
    """Raise `Stopped` at the first signal, and end the process if that does not.

    Python runs a handler only between bytecodes, and waits for its threads at exit, so one long
    compiled call would hold up either. A watchdog hears of the signal through a socket.
    """
    has_unwound = threading.Event()

    def stop(number: int, _: Any) -> None:
        for sent in _SIGNALS:
            signal.signal(sent, signal.SIG_IGN)  # the next would cut the tidying short
        raise Stopped.by_signal(number, has_checkpoints)

    with ExitStack() as stack:
        stack.callback(has_unwound.set)
        heard, told = socket.socketpair()
        stack.enter_context(told).setblocking(False)
        stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(told.fileno()))
        arguments = (heard, has_unwound, has_checkpoints)
        threading.Thread(target=_watch, args=arguments, daemon=True).start()
        for sent in _SIGNALS:
            stack.callback(signal.signal, sent, signal.signal(sent, stop))
        yield


def _watch(heard: socket.socket, has_unwound: threading.Event, has_checkpoints: bool) -> None:
    with heard:  # it stays open, as a batch system and its script may each send the signal
        while (number := heard.recv(1)) and number[0] not in _SIGNALS:
            pass
        if number:
            stopped = Stopped.by_signal(number[0], has_checkpoints)
            time.sleep(_GRACE_SECONDS)
            if not has_unwound.is_set():
                complain(stopped)
            os._exit(stopped.code)
