"""Child processes that can be read under a time limit, and that never outlive their use."""

import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self, TextIO

from sides import CORES

# The seconds that a job gets to exit by itself, and then again after SIGTERM.
GRACE = 2


class Process:
    def __init__(self, command: list[str], log: TextIO) -> None:
        self.child = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
        )
        self.log = log
        self.unread = b""

    def line(self, deadline: float) -> str:
        """The next line. Raises TimeoutError at the deadline, and EOFError if there is no more."""
        assert self.child.stdout
        while b"\n" not in self.unread:
            left = deadline - time.monotonic()
            if left <= 0 or not select.select([self.child.stdout], [], [], left)[0]:
                raise TimeoutError
            more = os.read(self.child.stdout.fileno(), 1 << 16)
            if not more:
                raise EOFError
            self.unread += more
        line, _, self.unread = self.unread.partition(b"\n")
        return line.decode(errors="replace")

    def line_after(self, start: str, seconds: float) -> str:
        """The rest of the next line that starts so. Other lines go to the log."""
        deadline = time.monotonic() + seconds
        while not (line := self.line(deadline)).startswith(start):
            print(line, file=self.log, flush=True)
        return line.removeprefix(start)

    def wait(self) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            self.child.communicate(timeout=GRACE)
        return self.child.poll()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.child.terminate()
        self.wait()
        # Open MPI gives each PE a process group of its own, but they stay in the job's session.
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(ProcessLookupError, PermissionError):
                if os.getsid(int(entry.name)) == self.child.pid:
                    os.kill(int(entry.name), signal.SIGKILL)
        self.child.wait()


@contextmanager
def spinners(wanted: bool) -> Iterator[None]:
    """Keeps a spinning process on each core. One whose parent has died ends by itself."""
    spin = f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(100_000))"
    children = {core: subprocess.Popen([sys.executable, "-c", spin]) for core in CORES if wanted}
    try:
        for core, child in children.items():
            os.sched_setaffinity(child.pid, {core})
        yield
    finally:
        for child in children.values():
            child.kill()
            child.wait()
