"""The libraries that are compared: how each is installed, compiled against and launched."""

import json
import os
import shutil
import subprocess
import sys
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from cells import OURS, Program

BENCHES = Path(__file__).resolve().parent.parent
ROOT = BENCHES.parent
CORES = sorted(os.sched_getaffinity(0))
HEAP = "512M"

# A peer's name is its library, then `+` and a letter for each of these settings.
SETTINGS = {
    "b": "--mca scoll basic",
    "z": "-x UCX_ZCOPY_THRESH=inf",
    "u": "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any",
}


@dataclass(frozen=True)
class Side:
    name: str
    prefix: Path
    environment: dict[str, str] = field(default_factory=dict, hash=False)

    @property
    def is_open_mpi(self) -> bool:
        return self.name.startswith("ompi")

    def executable(self, program: Program, built: Path) -> Path:
        """A Rust program holds its library, so it is kept in that library's prefix."""
        if not program.source:
            return self.prefix / "libexec" / program.name
        return built / f"{program.name}-{zlib.crc32(bytes(self.prefix)):08x}"

    def launcher(self, program: Program, layout: str, pes: int) -> list[str]:
        if program.kind == "cc":
            return []
        oshrun = [str(self.prefix / "bin/oshrun"), "-np", str(pes)]
        if not self.is_open_mpi:
            per_host = pes if layout == "one_host" else 1
            environment = {"SYMHEAP_PES_PER_HOST": str(per_host), **self.environment}
            return ["env", *map("=".join, environment.items()), *oshrun]
        library, _, letters = self.name.partition("+")
        flags = ["--allow-run-as-root --oversubscribe", *(SETTINGS[each] for each in letters)]
        flags.append("-x UCX_NET_DEVICES=lo --mca btl_tcp_if_include lo")
        if library == "ompi4":
            # It knows only this older name for the heap's size.
            flags.append(f"--mca osc ^rdma -x SHMEM_SYMMETRIC_HEAP_SIZE={HEAP}")
        if pes > len(CORES):
            flags.append("--bind-to none --mca mpi_yield_when_idle 1")
        if layout == "tcp":
            flags.append("-x UCX_TLS=tcp,self --mca btl tcp,self")
            # Open MPI's collectives for one host would go through shared memory.
            flags.append("--mca coll ^sm,han")
        return oshrun + " ".join(flags).split()

    def compile(self, program: Program, built: Path) -> None:
        """Compiles a C program, unless it is newer than its sources and than symheap's headers."""
        source, executable = BENCHES / program.source, self.executable(program, built)
        inputs = [source, *source.parent.glob("*.h"), *self.prefix.glob("include/shmem.h")]
        newest = max(path.stat().st_mtime for path in inputs)
        if executable.exists() and executable.stat().st_mtime > newest:
            return
        compiler, flags = str(self.prefix / "bin" / program.kind), list(program.flags)
        if program.kind in ("cc", "rofi"):
            compiler = "cc"
        if program.kind == "rofi":
            lib = self.prefix / "lib"
            flags += [f"-I{self.prefix}/include", f"-L{lib}", "-lrofi"]
            flags += ["-Xlinker", "-rpath", "-Xlinker", str(lib)]
        if compiler == "/usr/bin/mpicc":
            # Debian's plain name may lead to MPICH.
            compiler += ".openmpi"
        environment = os.environ | {"OMPI_CC": "cc", "OSHMEM_CC": "cc"}
        subprocess.run([compiler, source, *flags, "-o", executable], env=environment, check=True)


def extra_side(text: str, ours: Path) -> Side:
    """Reads NAME:ITEM,ITEM..., where an item is VARIABLE=VALUE or the prefix of another symheap."""
    name, _, rest = text.partition(":")
    if not rest or not name.isidentifier() or name.startswith((OURS, "ompi", "floor", "pthreads")):
        sys.exit(
            f"EXTRA has `{text}`, but takes NAME:PREFIX or NAME:VARIABLE=VALUE, with a new name"
        )
    prefix, environment = ours, {}
    for item in rest.split(","):
        variable, equals, value = item.partition("=")
        if equals:
            environment[variable] = value
        else:
            prefix = Path(item).resolve()
    return Side(name, prefix, environment)


def install_open_mpi_5(prefix: Path) -> None:
    if not (prefix / "bin/oshcc").exists() and shutil.which("micromamba"):
        print(f"Installing Open MPI 5 and UCX from conda-forge into {prefix}", file=sys.stderr)
        command = ["micromamba", "create", "-qy", "-p", str(prefix), "-c", "conda-forge"]
        subprocess.run([*command, "openmpi>=5", "ucx"], stdout=sys.stderr, check=True)


def install_symheap(prefix: Path, profile: str, programs: Iterable[Program]) -> None:
    """Builds only what the programs need, but removes the Rust programs of an older library."""
    cargo = os.environ.get("CARGO", "cargo")
    install = ["make", "-s", "install", "DESTDIR=", f"PREFIX={prefix}", f"PROFILE={profile}"]
    subprocess.run(install, cwd=ROOT, stdout=sys.stderr, check=True)
    shutil.rmtree(prefix / "libexec", ignore_errors=True)
    (prefix / "libexec").mkdir()
    targets = {f"--{program.kind}={program.name}" for program in programs if not program.source}
    if not targets:
        return
    # The profile for installing is for the C libraries. Rust programs are built as users build theirs.
    profile = "release" if profile == "installed" else profile
    build = [cargo, "build", "--profile", profile, "--message-format=json-render-diagnostics"]
    build += ["--features=serde"]
    for line in subprocess.check_output([*build, *sorted(targets)], cwd=ROOT).splitlines():
        message = json.loads(line)
        if message.get("executable") and message["target"]["kind"] != ["bin"]:
            shutil.copy(message["executable"], prefix / "libexec" / message["target"]["name"])
