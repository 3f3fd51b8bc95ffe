"""A launched job, whose ranks sleep until told to work. worker/serve.h has the protocol."""

import os
import re
import select
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from contenders import Launch

# A job gets a network that holds only loopback, and its own /dev/shm and process ids, so that
# ending its first process leaves nothing behind.
ISOLATED = [
    *"unshare --map-root-user --net --ipc --pid --fork --kill-child --mount-proc sh -c".split(),
    'ip link set lo up && mount -t tmpfs tmpfs /dev/shm && "$@"',
    "sh",
]
SHARED = ["sh", "-c", '"$@"', "sh"]


class Failure(Exception):
    """`verdict` is hung, crashed or wrong."""

    def __init__(self, verdict: str, detail: str) -> None:
        super().__init__(f"{verdict}: {detail}")
        self.verdict = verdict
        self.detail = detail


def can_isolate() -> bool:
    try:
        return subprocess.run([*ISOLATED, "true"], capture_output=True, check=False).returncode == 0
    except FileNotFoundError:
        return False


class Process:
    """A launcher and its ranks, in a scratch directory."""

    def __init__(self, isolated: bool) -> None:
        # A socket's path must be short, so this ignores TMPDIR.
        self.directory = Path(tempfile.mkdtemp(prefix="osc_bench.", dir="/tmp"))
        self._prefix = ISOLATED if isolated else SHARED
        self._process: subprocess.Popen[bytes] | None = None

    def start(self, launch: Launch, wrapper: Sequence[str], arguments: Sequence[str]) -> None:
        command = [*self._prefix, *launch.launcher, "-n", str(launch.ranks), "env"]
        command += [*launch.environment, *wrapper, launch.program, *arguments]
        threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        with open(self.directory / "log", "wb") as log:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.directory,
                env=os.environ | threads | {"TMPDIR": str(self.directory)},
                process_group=0,
            )

    def ended(self) -> bool:
        return self._process is None or self._process.poll() is not None

    def wait(self, limit: float) -> None:
        """Raises unless the job ends well within `limit` seconds."""
        assert self._process is not None
        # Popen.wait polls when it has a time limit, which would round the time up.
        if not self.ended():
            handle = os.pidfd_open(self._process.pid)
            poller = select.poll()
            poller.register(handle, select.POLLIN)
            ready = poller.poll(1000 * limit)
            os.close(handle)
            if not ready:
                raise Failure("hung", f"no end in {limit:.3g} s")
        if self._process.wait() != 0:
            raise self.crash()

    def output(self) -> str:
        return (self.directory / "log").read_text(errors="replace")

    def crash(self) -> Failure:
        lines = [line.strip() for line in self.output().splitlines() if re.search(r"\w", line)]
        causes = [
            line
            for line in lines
            if re.search("(?i)worker:|osc:|MPI_ERR|signal:|fatal|assert", line)
        ]
        return Failure("crashed", (causes or lines or ["no message"])[0][:200])

    def kill(self) -> None:
        if self._process is not None and not self.ended():
            os.killpg(self._process.pid, 15 if self._prefix is SHARED else 9)
            self._process.wait()
        shutil.rmtree(self.directory, ignore_errors=True)


class Job(Process):
    def __init__(
        self, launch: Launch, isolated: bool, wrapper: Sequence[str], limit: float
    ) -> None:
        super().__init__(isolated)
        self._ranks: list[socket.socket] = []
        path = str(self.directory / "socket")
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
                listener.bind(path)
                listener.listen(launch.ranks)
                self.start(launch, wrapper, [path, launch.interface])
                deadline = time.monotonic() + limit
                while len(self._ranks) < launch.ranks:
                    self._await([listener], deadline, limit)
                    self._ranks.append(listener.accept()[0])
            order = [int(answer[1]) for answer in self._answers(limit)]
            self._ranks = [self._ranks[order.index(rank)] for rank in range(launch.ranks)]
        except BaseException:
            self.kill()
            raise

    def ask(self, command: str, limit: float) -> list[list[str]]:
        """The words of each rank's answer."""
        try:
            for rank in self._ranks:
                rank.send(command.encode())
        except OSError as error:
            raise self.crash() from error
        return self._answers(limit)

    def hang_up(self) -> None:
        for rank in self._ranks:
            rank.close()

    def kill(self) -> None:
        self.hang_up()
        super().kill()

    def _answers(self, limit: float) -> list[list[str]]:
        deadline = time.monotonic() + limit
        answers: dict[socket.socket, list[str]] = {}
        while waiting := [rank for rank in self._ranks if rank not in answers]:
            rank = self._await(waiting, deadline, limit)
            try:
                answers[rank] = rank.recv(1024).decode().split()
            except OSError:
                answers[rank] = []
            if not answers[rank]:
                # The launcher may still be passing on the last words.
                time.sleep(0.05)
                raise self.crash()
        return [answers[rank] for rank in self._ranks]

    def _await(self, sockets: list[socket.socket], deadline: float, limit: float) -> socket.socket:
        poller = select.poll()
        for each in sockets:
            poller.register(each, select.POLLIN)
        while not (ready := poller.poll(200)):
            if self.ended():
                raise self.crash()
            if time.monotonic() > deadline:
                raise Failure("hung", f"no answer in {limit:.3g} s")
        return next(each for each in sockets if each.fileno() == ready[0][0])
