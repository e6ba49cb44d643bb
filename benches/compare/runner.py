"""Groups cells into jobs, and runs the sides in turn."""

import re
import shlex
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

from cells import Cell, Program
from processes import Process, spinners
from samples import Samples, is_peer
from sides import Side

# Time limits in seconds: for a job to start, for a cell beyond its budget, and for a whole job.
START_LIMIT = 30
CELL_LIMIT = 10
JOB_LIMIT = 60


@dataclass(frozen=True)
class Job:
    layout: str
    pes: int
    spinners: bool
    program: Program
    arguments: tuple[object, ...]
    side: Side
    column: str
    cells: list[Cell] = field(default_factory=list, compare=False)


def plan(cells: Iterable[Cell], sides: Callable[[str, str], list[Side]]) -> list[list[Job]]:
    """Returns groups of jobs that are compared with each other, and so take turns."""
    groups: dict[object, dict[Job, Job]] = {}
    for cell in cells:
        where = cell.layout, cell.pes, cell.spinners
        group = groups.setdefault((where, None if cell.request else cell.ways), {})
        for way in cell.ways:
            for side in (side for name in way.sides for side in sides(name, way.suffix)):
                job = Job(*where, way.program, way.arguments, side, side.name + way.suffix)
                group.setdefault(job, job).cells.append(cell)
    return [list(group) for group in groups.values() if group]


def in_turn(jobs: list[Job], run: int) -> list[Job]:
    """Every second run reverses the one before it, and each such pair starts one job further on."""
    first = (run - 1) // 2 % len(jobs)
    rotated = jobs[first:] + jobs[:first]
    return rotated if run % 2 else rotated[::-1]


@dataclass
class Runner:
    samples: Samples
    built: Path
    log: TextIO
    budget: float
    run: int = 0

    def run_once(self, groups: list[list[Job]]) -> None:
        self.run += 1
        for job in (job for group in groups for job in in_turn(group, self.run)):
            cells = [cell for cell in job.cells if self.is_wanted(job, cell)]
            started, count = time.monotonic(), len(cells)
            with spinners(job.spinners and count > 0):
                while cells:
                    cells = (self.batch if job.program.batched else self.whole)(job, cells)
            if count:
                print(f"# {count} cells took {time.monotonic() - started:.1f} s", file=self.log)

    def is_wanted(self, job: Job, cell: Cell) -> bool:
        """A failure costs its time once. A peer that is far behind another leaves the race."""
        if self.samples.failures[cell.key].get(job.column) not in (None, "failed to start"):
            return False
        costs, best = self.samples.costs[cell.key].get(job.column), self.samples.best_peer(cell)
        if costs and best and is_peer(job.column) and job.program.batched and not cell.row:
            return min(costs) <= best[0] * max(1.25, 1 + 1 / len(costs))
        return True

    def start(self, job: Job, more: Iterable[str] = ()) -> Process:
        command = job.side.launcher(job.program, job.layout, job.pes)
        command += map(str, [job.side.executable(job.program, self.built), *job.arguments])
        print(f"# run {self.run}, {job.column}: {shlex.join(command)}", file=self.log, flush=True)
        return Process([*command, *more], self.log)

    def fail(self, job: Job, cells: list[Cell], why: str) -> None:
        print(f"  {job.column}: {cells[0].key}: {why}", file=sys.stderr)
        for cell in cells:
            self.samples.add(self.run, cell, job.column, why)

    def batch(self, job: Job, cells: list[Cell]) -> list[Cell]:
        """Runs cells in one job until it hangs or crashes, and returns those that are left."""
        budgets = [cell.budgets * self.budget for cell in cells]
        requests = [f"{cell.request},{budget:g}" for cell, budget in zip(cells, budgets)]
        with self.start(job, requests) as process:
            try:
                process.line_after("ready", START_LIMIT)
            except (TimeoutError, EOFError) as error:
                self.fail(job, cells, "hung" if type(error) is TimeoutError else "failed to start")
                return []
            for index, cell in enumerate(cells):
                try:
                    limit = CELL_LIMIT + 4 * budgets[index]
                    result = process.line_after(f"{requests[index]} ", limit)
                except (TimeoutError, EOFError) as error:
                    self.fail(job, [cell], "hung" if type(error) is TimeoutError else "crashed")
                    # The longer sizes of a series follow it, and would cost a time limit each.
                    rest = cells[index + 1 :]
                    for later in (later for later in rest if later.series == cell.series):
                        self.samples.add(self.run, later, job.column, "skipped")
                    return [later for later in rest if later.series != cell.series]
                self.samples.add(self.run, cell, job.column, result)
            process.wait()
        return []

    def whole(self, job: Job, cells: list[Cell]) -> list[Cell]:
        """Runs a job that is one sample. A figure counts even if the job then crashes at exit."""
        started, output = time.monotonic(), ""
        with self.start(job) as process:
            with suppress(EOFError, TimeoutError):
                while True:
                    output += process.line(started + JOB_LIMIT) + "\n"
            seconds = time.monotonic() - started
            status = process.wait()
        for cell in cells:
            if cell.pattern and (found := re.search(cell.pattern, output)):
                self.samples.add(self.run, cell, job.column, f"{cell.unit.cost(float(found[1])):g}")
            elif not cell.pattern and status == 0:
                self.samples.add(self.run, cell, job.column, f"{seconds:g}")
            else:
                print(output, end="", file=self.log)
                self.fail(job, [cell], "hung" if status is None else "crashed")
        return []
