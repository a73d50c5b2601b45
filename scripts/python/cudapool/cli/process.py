"""Runs a program as a child that, seen from outside, behaves as if it had been started directly."""

import ctypes
import errno
import os
import resource
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..errors import CudapoolError

CANNOT_EXECUTE = 126
NOT_FOUND = 127
_PR_SET_PDEATHSIG = 1

# These stop or continue this process along with its job, or cannot be caught.
_LEFT_ALONE = {
    signal.SIGKILL,
    signal.SIGSTOP,
    signal.SIGTSTP,
    signal.SIGTTIN,
    signal.SIGTTOU,
    signal.SIGCONT,
}


def original_environment() -> dict[str, str]:
    """The environment as it was given: Python adds LC_CTYPE to its own in the C locale."""
    try:
        entries = Path("/proc/self/environ").read_bytes().split(b"\0")
    except OSError:
        return dict(os.environ)
    pairs = (os.fsdecode(entry).partition("=") for entry in entries)
    return {name: value for name, equals, value in pairs if name and equals}


def run_child(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Returns the exit status, or minus the fatal signal. Signals stay blocked afterwards."""
    awaited = signal.valid_signals() - _LEFT_ALONE
    original_mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    # An inherited SIG_IGN would discard the child's status.
    original_child_action = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    prctl = ctypes.CDLL(None).prctl

    def prepare_child() -> None:
        # SIGKILL cannot be passed on, and must not leave the program holding the GPU.
        prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        signal.signal(signal.SIGCHLD, original_child_action)
        signal.pthread_sigmask(signal.SIG_SETMASK, original_mask)

    try:
        child = subprocess.Popen(
            command, env=environment, close_fds=False, preexec_fn=prepare_child
        )
    except OSError as error:
        status = NOT_FOUND if error.errno == errno.ENOENT else CANNOT_EXECUTE
        raise CudapoolError(f"cannot run {command[0]}: {error.strerror}", status) from None
    while child.poll() is None:
        received = signal.sigwaitinfo(awaited)
        if _missed_the_child(received, child.pid):
            child.send_signal(received.si_signo)
    return child.returncode


def _missed_the_child(received: signal.struct_siginfo, child_pid: int) -> bool:
    if received.si_signo == signal.SIGCHLD:
        return False
    sent_by_kernel = received.si_code > 0
    if not sent_by_kernel:
        return received.si_pid != child_pid
    # The terminal signals the whole job, and a second Ctrl-C makes many programs quit at once.
    # A hang-up, though, goes to the session leader alone.
    if received.si_signo == signal.SIGHUP:
        return os.getsid(0) == os.getpid()
    return received.si_signo not in (signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH)


def end_like_child(result: int) -> int:
    """Dies of the child's signal, if it had one, so that shells and launchers see the truth."""
    if result >= 0:
        return result
    number = -result
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # our core would replace the program's
    if number != signal.SIGKILL and number in signal.valid_signals():
        signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    os.kill(os.getpid(), number)
    return 128 + number  # pid 1 of a container cannot kill itself
