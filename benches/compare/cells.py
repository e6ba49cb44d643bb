"""The terms in which a suite is declared.

A cell is one thing to measure in one layout. Each of its ways is a program that some sides run, and
each side of each way gives a column. A sample is a cost, such as seconds, so less is always better.
"""

from dataclasses import dataclass
from typing import Literal

KIB = 1 << 10
MIB = 1 << 20
LAYOUTS = {"one_host": "One host", "tcp": "TCP on loopback"}
# As a side, this also stands for every extra symheap that the user names.
OURS = "symheap"


@dataclass(frozen=True)
class Unit:
    name: str
    factor: float
    is_rate: bool = False

    def shown(self, cost: float) -> float:
        return self.factor / cost if self.is_rate else self.factor * cost

    def cost(self, shown: float) -> float:
        return self.factor / shown if self.is_rate else shown / self.factor


MICROSECONDS = Unit("µs", 1e6)
# For an operation that is done twice, such as a trip there and back.
HALF_MICROSECONDS = Unit("µs", 5e5)
MILLIONS = Unit("M/s", 1e-6, is_rate=True)


def bandwidth(size: int) -> Unit:
    return Unit("GB/s", size * 1e-9, is_rate=True)


@dataclass(frozen=True)
class Program:
    name: str
    # C programs are compiled against each side's library. The others are Cargo's targets.
    kind: Literal["oshcc", "mpicc", "rofi", "cc", "example", "bench"]
    # A path below benches/, and the compiler's flags.
    source: str = ""
    flags: tuple[str, ...] = ("-O2",)
    # Whether one job takes many cells, as harness.h describes. Otherwise a job is one sample.
    batched: bool = False


@dataclass(frozen=True)
class Way:
    program: Program
    sides: tuple[str, ...]
    arguments: tuple[object, ...] = ()
    # This ends the column's name. A column of symheap's that has one is shown, but not judged.
    suffix: str = ""


@dataclass(frozen=True)
class Cell:
    layout: str
    # The operation, and then its variants after dots: `get.malloc+16`.
    series: str
    ways: tuple[Way, ...]
    size: int | None = None
    pes: int = 2
    unit: Unit = MICROSECONDS
    # The name under which it stands in the tables and in targets.tsv, if it does.
    row: str = ""
    # Whether the quick form has it.
    quick: bool = True
    # Whether a spinning process runs on each core meanwhile.
    spinners: bool = False
    # Whether the figure is the mean of the runs, and not their lower quartile.
    mean: bool = False
    # For a batched program: OPERATION,BYTES,MEMORY,OFFSET, and how many time budgets it gets.
    request: str = ""
    budgets: float = 1
    # For any other: what finds the figure in its output. Without one, the job itself is timed.
    pattern: str = ""

    @property
    def name(self) -> str:
        return self.series if self.size is None else f"{self.series}/{size_name(self.size)}"

    @property
    def key(self) -> str:
        return f"{self.layout}:{self.name}"

    @property
    def operation(self) -> str:
        return self.series.split(".")[0]


@dataclass(frozen=True)
class Quotient:
    """One cost over another. Each is a cell's key, then a space and a column if not symheap's own."""

    what: str
    dividend: str
    # Without a divisor, the dividend is shown in its unit.
    divisor: str = ""
    at_most: float | None = None
    factor: float = 1


def size_name(size: int) -> str:
    for unit, letter in (MIB, "M"), (KIB, "K"):
        for rest, sign in (0, ""), (8, "+8"), (-8, "-8"):
            if size > 8 and (size - rest) % unit == 0:
                return f"{(size - rest) // unit}{letter}{sign}"
    return str(size)
