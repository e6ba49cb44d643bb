"""The suite of `make bench-arrays`: distributed arrays and halo plans, beside MPI and Global Arrays."""

from collections.abc import Iterator

from cells import OURS, Cell, Program, Quotient, Unit, Way

from suites.sweep import heat

RATES = Program("array_rates", "example")
CG = Program("cg", "example")
CG_MPI = Program("cg_mpi", "mpicc", "arrays/cg_mpi.c", ("-O3", "-lm"))
TRANSPOSE_MPI = Program("transpose_mpi", "mpicc", "arrays/transpose_mpi.c", ("-O3",))
GA_LIBRARIES = ("-lga-openmpi", "-larmci-openmpi", "-lscalapack-openmpi", "-llapack", "-lblas")
GHOSTS_GA = Program(
    "ghosts_ga", "mpicc", "arrays/ghosts_ga.c", (*GA_LIBRARIES, "-lgfortran", "-lm")
)

MPI = ("ompi4", "ompi5")
TIME = r"([\d.]+) us each"


def timed(layout: str, row: str, *ways: Way) -> Cell:
    return Cell(layout, row, ways, row=row, pattern=TIME)


def ours(way: str, size: int, times: int) -> Way:
    return Way(RATES, (OURS,), ("--way", way, "--size", size, "--times", times))


def solvers(layout: str) -> Iterator[Cell]:
    yield from heat(layout)
    small_solves = 2000 if layout == "one_host" else 200
    for row, size, solves in ("cg_large", 96, 1), ("cg_small", 8, small_solves):
        way = Way(CG, (OURS,), ("--size", size, "--solves", solves))
        yield timed(layout, row, way, Way(CG_MPI, MPI, (size, solves)))


def movement(layout: str) -> Iterator[Cell]:
    for size, times in (256, 1000), (4096, 10):
        theirs = Way(TRANSPOSE_MPI, MPI, (size, times))
        yield timed(layout, f"transpose_{size}", ours("transpose", size, times), theirs)
    for size in 64, 2048:
        theirs = Way(GHOSTS_GA, ("ompi4",), (size, 3000))
        yield timed(layout, f"ghosts_{size}", ours("ghosts", size, 3000), theirs)


def files(layout: str) -> Iterator[Cell | Quotient]:
    """The file has 512 MB."""
    for way, serial in ("save", "write"), ("load", "read"):
        job = ours(way, 8000, 2)
        yield timed(layout, way, job)
        yield timed(layout, serial, ours(serial, 8000, 2))
        what = f"{way}: share of the rate of one sequential {serial}"
        yield Quotient(what, f"{layout}:{serial}", f"{layout}:{way}")
        memory = Cell(layout, f"{way}_memory", (job,), unit=Unit("KiB", 1), pattern=r"by (\d+)")
        yield memory
        yield Quotient(f"{way}: KiB of extra memory", memory.key)


PARTS = [solvers, movement, files]
