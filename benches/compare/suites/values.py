"""The suite of `make bench-values`: services, values, maps and non-blocking collectives."""

from collections.abc import Iterator

from cells import MIB, OURS, Cell, Program, Quotient, Unit, Way, size_name

from suites.arrays import MPI, timed

RATES = Program("value_rates", "example")
IALLREDUCE = Program("iallreduce", "mpicc", "values/iallreduce.c")


def ours(way: str, times: int, size: int = 8) -> Way:
    return Way(RATES, (OURS,), ("--way", way, "--size", size, "--times", times))


def over(layout: str, row: str, other: str, at_most: float) -> Quotient:
    what = f"{row}: time over that of {other}"
    return Quotient(what, f"{layout}:{row}", f"{layout}:{other}", at_most)


def calls(layout: str) -> Iterator[Cell | Quotient]:
    other, at_most = ("hand_off", 1.3) if layout == "one_host" else ("get", 1.5)
    for way in "call", other:
        yield timed(layout, way, ours(way, 30_000))
    yield over(layout, "call", other, at_most)


def streams(layout: str) -> Iterator[Cell | Quotient]:
    for size in 8, 32:
        for way in "pods", "values", "posts":
            yield timed(layout, f"{way}_{size}", ours(way, 1 << 23, size))
        yield over(layout, f"values_{size}", f"pods_{size}", 2)
        yield over(layout, f"posts_{size}", f"pods_{size}", 2)
    for way in "values", "posts":
        for times in 1, 10:
            job = (ours(way, times << 21),)
            name = f"{way}_{times}x_memory"
            yield Cell(layout, name, job, unit=Unit("KiB", 1), pattern=r"by (\d+)")
            yield Quotient(f"{way}: KiB of library memory at {times}x", f"{layout}:{name}")


def maps(layout: str) -> Iterator[Cell | Quotient]:
    for way in "map", "hash_map":
        yield timed(layout, way, ours(way, 1 << 23))
    yield over(layout, "map", "hash_map", 1)


def reductions(layout: str) -> Iterator[Cell | Quotient]:
    for size, times in (8, 200_000 if layout == "one_host" else 10_000), (MIB, 500):
        blocking, row = (f"{way}_{size_name(size)}" for way in ("reduce", "reduce_nb"))
        yield timed(layout, blocking, ours("reduce", times, size))
        theirs = Way(IALLREDUCE, MPI, (size, times))
        yield timed(layout, row, ours("reduce_nb", times, size), theirs)
        yield over(layout, row, blocking, 2)


PARTS = [calls, streams, maps, reductions]
