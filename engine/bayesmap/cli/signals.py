"""Stop promptly and cleanly on Ctrl-C and SIGTERM."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import threading

_SHOW_CURSOR = "\x1b[?25h"


def stop_on_signals() -> None:
    """Start a thread that removes unfinished outputs and exits when a signal arrives.

    A handler would not do: Python runs it only between the main thread's bytecodes, which may be
    minutes apart in GDAL or on a stalled connection.
    """
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    signal.set_wakeup_fd(sender.detach())
    wanted = {signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)}
    # A signal that the caller ignores, as nohup does, stays ignored.
    handled = {number for number in wanted if signal.getsignal(number) != signal.SIG_IGN}
    for number in handled:
        signal.signal(number, lambda *_: None)
    threading.Thread(target=_wait, args=(receiver, handled), daemon=True).start()


def _wait(receiver: socket.socket, handled: set[int]) -> None:
    while (number := receiver.recv(1)[0]) not in handled:
        pass
    try:
        from bayesmap.jobs.processes import stop_helpers
        from bayesmap.storage.publish import abandon_drafts

        abandon_drafts()
        stop_helpers()
        message = f"Stopped by {signal.Signals(number).name}. Unfinished outputs were removed.\n"
        if os.isatty(2):
            message = f"{_SHOW_CURSOR}\n{message}"
        with contextlib.suppress(OSError):
            os.write(2, message.encode())
    finally:
        os._exit(128 + number)
