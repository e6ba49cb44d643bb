"""Runs a suite on symheap and its peers, and prints the comparison. docs/performance.md has the method.

Usage: python3 benches/compare SUITE

It takes its settings from the environment, so that they can be given to `make`:

  QUICK=1         fewer cells, for under five minutes
  RUNS=N          runs of each side; by default up to 8, as many as fit in 20 minutes or in five
  PARTS=...       parts of the suite, such as `rma collectives`
  LAYOUTS=...     `one_host`, `tcp` or both
  CELLS=REGEX     cells in whose key (`tcp:get.malloc+16/4K`) or row (`get_64K`) it is found
  ROWS=...        named rows, by prefix
  FLAGGED=FILE    the cells that a file of samples flags
  SIDES=...       columns, as shell patterns: `symheap symheap.rust floor ompi5*`
  EXTRA=...       more sides, each NAME:ITEM,... where an item is a prefix or VARIABLE=VALUE
  BUDGET=SECONDS  the time for one run of a plain cell (0.02)
  PROFILE=NAME    Cargo's profile (installed); `release` builds sooner
  INSTALLED=DIR   a symheap to use as it is, without building
  BUILD=0         the same for the one that was built last, in target/bench/symheap
  PEERS=DIR       where Open MPI 5 is installed, as DIR/openmpi5 (target)
  OUT=DIR         where the samples, tables, chart and log go (target/bench/SUITE)
  REPORT=FILE     run nothing, and report on this file of samples
  LIST=1          run nothing, and list the cells
"""

import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import chart
from cells import LAYOUTS, OURS, Cell, Quotient
from report import Report
from runner import Job, Runner, plan
from samples import HEADER, Samples
from sides import HEAP, ROOT, Side, extra_side, install_open_mpi_5, install_symheap
from suites import arrays, irregular, sweep, values

Part = Callable[[str], Iterable[Cell | Quotient]]
SUITES: dict[str, Sequence[Part]] = {
    "sweep": sweep.PARTS,
    "messages": [sweep.messages],
    "irregular": irregular.PARTS,
    "arrays": arrays.PARTS,
    "values": values.PARTS,
}

TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
BUILT = TARGET / "bench/programs"
IN_OWN_NETWORK = "SYMHEAP_BENCH_IN_OWN_NETWORK"


def setting(name: str, default: object = "") -> str:
    return os.environ.get(name) or str(default)


def is_on(name: str) -> bool:
    return setting(name, 0) != "0"


def positive(name: str, default: float) -> float:
    text = setting(name, default)
    if not re.fullmatch(r"\d*\.?\d+", text) or float(text) == 0:
        sys.exit(f"{name} is `{text}`, but takes a positive number")
    return float(text)


def chosen(name: str, known: Collection[str]) -> list[str]:
    words = setting(name).split() or list(known)
    for word in set(words) - set(known):
        sys.exit(f"{name} has `{word}`, but takes {', '.join(known)}")
    return words


def declared(suite: str) -> tuple[list[Cell], list[Quotient]]:
    parts = {part.__name__: part for part in SUITES[suite]}
    names, layouts = chosen("PARTS", parts), chosen("LAYOUTS", LAYOUTS)
    found = [each for layout in layouts for name in names for each in parts[name](layout)]
    pattern, rows = re.compile(setting("CELLS")), tuple(setting("ROWS").split() or [""])
    cells = [
        cell
        for cell in found
        if isinstance(cell, Cell)
        and (pattern.search(cell.key) or pattern.search(cell.row or cell.key))
        and (cell.quick or not is_on("QUICK"))
        and cell.row.startswith(rows)
    ]
    if setting("FLAGGED"):
        suspects = Report(Samples(Path(setting("FLAGGED"))), cells, []).suspects()
        cells = [cell for cell in cells if cell in suspects]
    if not cells:
        sys.exit("no cell is chosen; LIST=1 without CELLS, ROWS and FLAGGED lists them all")
    return cells, [each for each in found if isinstance(each, Quotient)]


def prepare(cells: list[Cell], is_built: bool) -> list[list[Job]]:
    """Plans the jobs, builds what they need, and returns those that can run."""
    ours = Path(setting("INSTALLED", TARGET / "bench/symheap")).resolve()
    peers = {"ompi4": Path("/usr"), "ompi5": Path(setting("PEERS", TARGET)).resolve() / "openmpi5"}
    extras = [extra_side(text, ours) for text in setting("EXTRA").split()]
    patterns = setting("SIDES", "*").split()

    def sides(name: str, suffix: str) -> list[Side]:
        if not any(fnmatchcase(name + suffix, pattern) for pattern in patterns):
            return []
        side = Side(name, peers.get(name.partition("+")[0], ours))
        return [side, *extras] if name == OURS else [side]

    groups = plan(cells, sides)
    jobs = [job for group in groups for job in group]
    if not is_built and any(job.side.prefix == peers["ompi5"] for job in jobs):
        install_open_mpi_5(peers["ompi5"])
    if not is_built and setting("BUILD") != "0" and not setting("INSTALLED"):
        install_symheap(ours, setting("PROFILE", "installed"), {job.program for job in jobs})
    BUILT.mkdir(parents=True, exist_ok=True)
    for side, program in {(job.side, job.program) for job in jobs if job.program.source}:
        if (side.prefix / "bin/oshcc").exists():
            side.compile(program, BUILT)
        elif not side.is_open_mpi:
            sys.exit(f"there is no symheap in {side.prefix}")

    absent = {job for job in jobs if not job.side.executable(job.program, BUILT).exists()}
    for who, what in sorted({(job.side.name, job.program.name) for job in absent if is_built}):
        print(f"{who} is left out of `{what}`, which is not built for it", file=sys.stderr)
    if len(absent) == len(jobs):
        sys.exit("no side that SIDES names can run the chosen cells")
    return [rest for group in groups if (rest := [job for job in group if job not in absent])]


def measure(cells: list[Cell], out: Path) -> Samples:
    runs, budget = positive("RUNS", 8), positive("BUDGET", 0.012 if is_on("QUICK") else 0.02)
    groups = prepare(cells, is_built=is_on(IN_OWN_NETWORK))
    if not is_on(IN_OWN_NETWORK):
        # Open MPI and UCX listen on every interface that they find, so they get only loopback.
        # The shared memory of a peer that crashes also goes away with these namespaces.
        unshare = ["unshare", "--net", "--ipc", "--map-root-user", sys.executable, *sys.argv]
        os.execvpe("unshare", unshare, os.environ | {IN_OWN_NETWORK: "1"})
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    os.environ.update(SHMEM_SYMMETRIC_SIZE=HEAP, LC_ALL="C")

    (out / "samples.tsv").write_text(HEADER + "\n")
    with (out / "log.txt").open("w", buffering=1) as log:
        runner = Runner(Samples(out / "samples.tsv"), BUILT, log, budget)
        end = time.monotonic() + (290 if is_on("QUICK") else 1180)
        while runner.run < runs:
            started = time.monotonic()
            runner.run_once(groups)
            took = time.monotonic() - started
            print(f"run {runner.run} of at most {runs:g} took {took:.0f} s", file=sys.stderr)
            if not setting("RUNS") and time.monotonic() + took > end:
                break
    return runner.samples


def main() -> int:
    if len(sys.argv) != 2 or sys.argv[1] not in SUITES:
        sys.exit(f"{__doc__}\nThe suites are {', '.join(SUITES)}.")
    cells, quotients = declared(sys.argv[1])
    if is_on("LIST"):
        print("\n".join(f"{cell.key} {cell.row}".strip() for cell in cells))
        return 0
    kept = setting("REPORT")
    out = Path(setting("OUT", Path(kept).parent if kept else TARGET / "bench" / sys.argv[1]))
    out.mkdir(parents=True, exist_ok=True)
    report = Report(Samples(Path(kept)) if kept else measure(cells, out), cells, quotients)
    (out / "findings.md").write_text(report.findings())
    (out / "tables.md").write_text(report.tables())
    (out / "cells.md").write_text(report.worst(everything=True))
    (out / "chart.svg").write_text(chart.draw(report.ratios))
    print(f"{report.findings()}{report.tables()}Every cell and the chart are in {out}.")
    return any(map(report.has_failed, report.cells))


if __name__ == "__main__":
    # A job has a session of its own, so these signals must unwind the stack to end it.
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        sys.exit(int(main()))
    except re.error as error:
        sys.exit(f"CELLS is not a regular expression: {error}")
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
