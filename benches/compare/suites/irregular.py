"""The suite of `make bench-irregular`: random updates and lookups in a table of 256 MiB."""

from collections.abc import Iterator

from cells import MILLIONS, OURS, Cell, Program, Quotient, Unit, Way

NATIVE = ("-O3", "-march=native")
PLAIN = Program("plain", "oshcc", "irregular/plain.c", NATIVE)
BUCKETED = Program("bucketed", "mpicc", "irregular/bucketed.c", NATIVE)
RATES = Program("irregular_rates", "example")

ENTRIES = 1 << 25
RATE = r"verified: ([\d.]+)"


def rate(layout: str, row: str, *ways: Way) -> Cell:
    return Cell(layout, row, ways, unit=MILLIONS, row=row, pattern=RATE)


def updates(way: str, count: int) -> Way:
    return Way(RATES, (OURS,), ("--way", way, "--updates", count))


def peers(layout: str) -> Iterator[Cell | Quotient]:
    many, few = 1 << 26, 1 << (22 if layout == "one_host" else 14)
    for kernel, table, count in (
        ("histogram", "--bins", "--updates"),
        ("index_gather", "--entries", "--lookups"),
    ):
        cell = rate(
            layout,
            kernel,
            Way(Program(kernel, "example"), (OURS,), (table, ENTRIES, count, many)),
            Way(PLAIN, ("ompi4+b",), (kernel, ENTRIES, few), ".plain"),
            Way(BUCKETED, ("ompi4",), (kernel, ENTRIES, many, 1 << 15), ".rounds_32K"),
            Way(BUCKETED, ("ompi4",), (kernel, ENTRIES, many, 1 << 18), ".rounds_256K"),
        )
        yield cell
        what = f"{kernel}: speed-up over plain OpenSHMEM"
        yield Quotient(what, f"{cell.key} ompi4+b.plain", cell.key)


def ways(layout: str) -> Iterator[Cell]:
    for way in "put", "add", "batch", "mailbox", "all-to-all":
        yield rate(layout, f"updates_by_{way}", updates(way, 1 << 25))


def scaling(layout: str) -> Iterator[Cell | Quotient]:
    for way in "batch", "mailbox":
        for times in 1, 10:
            name, job = f"{way}_{times}x", (updates(way, times << 24),)
            yield Cell(layout, name, job, unit=MILLIONS, pattern=RATE)
            growth = r"verified.* grew by (\d+)"
            memory = Cell(layout, f"{name}_memory", job, unit=Unit("KiB", 1), pattern=growth)
            yield memory
            yield Quotient(f"{way}: KiB of library memory at {times}x", memory.key)
        what = f"{way}: time for 10x the updates, over that for 1x"
        yield Quotient(what, f"{layout}:{way}_10x", f"{layout}:{way}_1x", factor=10)


PARTS = [peers, ways, scaling]
