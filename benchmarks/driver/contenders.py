"""Who runs the workloads, and with what command on each route."""

import dataclasses
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from workloads import Workload

WORKSPACE = Path(os.environ.get("BUILD_WORKSPACE_DIRECTORY", ".")).absolute()


class SetupError(Exception):
    """Something that the user asked for cannot be had."""


@dataclasses.dataclass(frozen=True)
class Launch:
    """Workloads with equal launches share one job."""

    launcher: tuple[str, ...]
    # NAME=VALUE, for the ranks only.
    environment: tuple[str, ...]
    program: str
    interface: str
    ranks: int


@dataclasses.dataclass(frozen=True)
class Mpi:
    # Such as openmpi-4.1.4.
    name: str
    mpiexec: Path
    worker: Path
    drop_in: Path

    def is_open_mpi(self) -> bool:
        return self.name.startswith("openmpi")

    def major(self) -> int:
        return int(self.name.split("-")[1].split(".")[0])

    def nwchem(self) -> str | None:
        """Debian installs one beside each mpiexec, with the same suffix."""
        return shutil.which(str(self.mpiexec.with_name("nwchem" + self.mpiexec.suffix)))


@dataclasses.dataclass(frozen=True)
class Native:
    """osc's typed or untyped interface, or bare code."""

    name: str
    role: str
    oscrun: Path
    worker: Path

    def launch(self, route: str, workload: Workload) -> Launch | None:
        if workload.kind == "nwchem" or (self.name == "bare" and workload.kind != "transfer"):
            return None
        transport = "tcp" if route == "tcp" else "shm"
        interface = self.name
        if self.name == "bare":
            transport, interface = "shm", "bare_socket" if route == "tcp" else "bare_memory"
        return Launch(
            (str(self.oscrun), "--no-bind", "--hosts=1"),
            (f"OSC_TRANSPORT={transport}",),
            str(self.worker),
            interface,
            workload.ranks,
        )


@dataclasses.dataclass(frozen=True)
class Hosted:
    """The plain-MPI worker on an MPI, which is a peer unless the drop-in is preloaded."""

    name: str
    role: str
    mpi: Mpi
    netmod: str = "ucx"

    def launch(self, route: str, workload: Workload) -> Launch | None:
        program = self.mpi.nwchem() if workload.kind == "nwchem" else str(self.mpi.worker)
        if program is None:
            return None
        launcher = [str(self.mpi.mpiexec)]
        environment = ["UCX_NET_DEVICES=lo", "FI_TCP_IFACE=lo", "OMPI_MCA_btl_tcp_if_include=lo"]
        if self.mpi.is_open_mpi():
            # The workers bind themselves.
            binding = "core" if workload.kind == "nwchem" else "none"
            launcher += ["--allow-run-as-root", "--oversubscribe", "--bind-to", binding]
            environment += self._open_mpi_settings(route, workload)
        else:
            environment += self._mpich_settings(route)
        if self.role == "drop-in":
            transport = "tcp" if route == "tcp" else "shm"
            environment += [f"LD_PRELOAD={self.mpi.drop_in}", f"OSC_TRANSPORT={transport}"]
        interface = "mpi_threads" if workload.threads > 1 else "mpi"
        return Launch(tuple(launcher), tuple(environment), program, interface, workload.ranks)

    def _open_mpi_settings(self, route: str, workload: Workload) -> list[str]:
        settings = []
        if workload.kind == "regions" and workload.blocks > 64:
            settings.append(f"osc_rdma_max_attach={workload.blocks}")
        # The ranks share two cores however many the machine has.
        if workload.ranks > 2:
            settings.append("mpi_yield_when_idle=1")
        if route == "tcp":
            settings += [
                "pml=ob1",
                "btl=tcp,self",
                "osc=" + ("pt2pt" if self.mpi.major() < 5 else "rdma"),
            ]
        elif workload.kind == "nwchem" and self.mpi.major() < 5:
            # The default component crashes on compare-and-swap in an allocated window.
            settings.append("osc=sm,pt2pt")
        return ["OMPI_MCA_" + setting for setting in settings]

    def _mpich_settings(self, route: str) -> list[str]:
        settings = [f"MPIR_CVAR_CH4_NETMOD={self.netmod}"] if self.mpi.major() >= 5 else []
        if route == "tcp":
            settings += ["MPIR_CVAR_NOLOCAL=1", "UCX_TLS=tcp,self", "FI_PROVIDER=tcp"]
        return settings


Contender = Native | Hosted


def _output(command: list[str]) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def _identify(mpiexec: Path) -> str:
    text = _output([str(mpiexec), "--version"])
    version = re.search(r"\d+\.\d+(\.\d+)?", text)
    family = "mpich" if "HYDRA" in text else "openmpi" if re.search("Open ?(MPI|RTE)", text) else ""
    if not version or not family:
        raise SetupError(f"{mpiexec} is neither Open MPI's nor MPICH's")
    return f"{family}-{version.group()}"


def installed_mpis(root: Path) -> list[Mpi]:
    """Debian's, for which Bazel has built the programs under `root`."""
    mpis = []
    for family in ("openmpi", "mpich"):
        mpiexec = shutil.which("mpiexec." + family)
        worker = root / f"benchmarks/worker/{family}_worker"
        if mpiexec and worker.exists():
            drop_in = root / f"osc/mpi/{family}/libosc_mpi.so"
            mpis.append(Mpi(_identify(Path(mpiexec)), Path(mpiexec), worker, drop_in))
    return mpis


def other_mpi(mpicc: str, programs: Path, build: bool) -> Mpi:
    """Builds the worker and the drop-in for the MPI behind a compiler wrapper."""
    wrapper = shutil.which(mpicc)
    if wrapper is None:
        raise SetupError(f"there is no program '{mpicc}'")
    mpiexec = Path(wrapper).absolute().with_name("mpiexec" + Path(wrapper).suffix)
    if not mpiexec.exists():
        raise SetupError(f"there is no {mpiexec.name} beside {wrapper}")
    name = _identify(mpiexec)
    mpi = Mpi(name, mpiexec, programs / name / "mpi_worker", programs / name / "libosc_mpi.so")
    if build:
        command = ["tools/bazelw", "build", f"--repo_env=MPICC={Path(wrapper).absolute()}"]
        command += ["//benchmarks/worker:mpi_worker", "//osc/mpi:libosc_mpi.so"]
        if subprocess.run(command, cwd=WORKSPACE, check=False).returncode != 0:
            raise SetupError(f"{shlex.join(command)} failed")
        mpi.worker.parent.mkdir(parents=True, exist_ok=True)
        for package, copy in (("benchmarks/worker", mpi.worker), ("osc/mpi", mpi.drop_in)):
            copy.unlink(missing_ok=True)
            shutil.copy(WORKSPACE / "bazel-bin" / package / copy.name, copy)
    elif not mpi.worker.exists():
        raise SetupError(f"{mpi.worker} has not been built")
    return mpi


def everyone(root: Path, mpis: list[Mpi]) -> list[Contender]:
    oscrun, worker = root / "tools/oscrun", root / "benchmarks/worker/osc_worker"
    contenders: list[Contender] = [Hosted("osc+" + mpi.name, "drop-in", mpi) for mpi in mpis]
    contenders += [Native(name, name, oscrun, worker) for name in ("typed", "untyped", "bare")]
    for mpi in mpis:
        version = mpi.mpiexec.with_name("mpichversion")
        described = _output([str(version)]) if not mpi.is_open_mpi() and version.exists() else ""
        device = re.search(r"Device:\s*ch4:(.+)", described)
        netmods = re.findall(r"\w+", device[1]) if device and mpi.major() >= 5 else []
        contenders += [Hosted(f"{mpi.name}-{netmod}", "peer", mpi, netmod) for netmod in netmods]
        if not netmods:
            contenders.append(Hosted(mpi.name, "peer", mpi))
    return contenders
