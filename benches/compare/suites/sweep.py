"""The suite of `make bench`: every operation by size, buffer and number of PEs, and whole jobs."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from cells import (
    HALF_MICROSECONDS,
    KIB,
    MIB,
    MICROSECONDS,
    MILLIONS,
    OURS,
    Cell,
    Program,
    Quotient,
    Unit,
    Way,
    bandwidth,
    size_name,
)

SWEEP = Program("sweep", "oshcc", "sweep.c", batched=True)
ROFI = Program("messages", "rofi", "messages.c", batched=True)
MPI = Program("mpi", "mpicc", "messages.c", ("-O2", "-DWITH_MPI"), batched=True)
PROBE = Program("probe", "bench", batched=True)
PTHREADS = Program("pthread_barrier", "cc", "pthread_barrier.c", ("-O2", "-pthread"), batched=True)
START = Program("start", "oshcc", "start.c")
HEAT = Program("heat", "example")
HEAT_MPI = Program("heat_mpi", "mpicc", "heat_mpi.c", ("-O3", "-lm"))

# sides.py explains the letters. `b` changes only collectives, and `z` only helps on one host.
PEERS = ("ompi4", "ompi5")
ONE_SIDED_PEERS = {"one_host": ("ompi4+b", "ompi5", "ompi5+bz"), "tcp": ("ompi4+b", "ompi5+b")}
MPI_PEERS = (*PEERS, "ompi5+u")

LADDER = [8, 64, 512, 4 * KIB, 16 * KIB, 64 * KIB, 256 * KIB, MIB, 8 * MIB, 64 * MIB]
QUICK_SIZES = [8, 4 * KIB, 64 * KIB, MIB]

# The library's thresholds, each as the most bytes that take the shorter path. Beside each is the name
# of its constant in src/.
# LONGEST_PUT, vector_copy's LONG, half of TCP_EAGER, COPY_STEP, PIECE and CACHED
PUT = [256, 32 * KIB - 8, 32 * KIB, MIB, 8 * MIB]
# LONGEST_COMMAND_GET, and as for a put
GET = [8 * KIB, 32 * KIB - 8, MIB, 8 * MIB]
# EAGER, LONGEST_IN_INBOX, SHARE_FROM, TCP_EAGER, WINDOWS, PIECE
MESSAGE = [8 * KIB, 32 * KIB, 64 * KIB - 8, 64 * KIB + 32, 256 * KIB, 8 * MIB]
# On both sides of LARGE and HUGE, and the longest whose pages are kept
OBJECTS = [64, 4 * KIB, 256 * KIB - 8, 256 * KIB, 4 * MIB - 64, 4 * MIB, 16 * MIB]
SMALL, WIDE = 488, 16 * KIB


def collective_thresholds(pes: int) -> dict[str, list[int]]:
    chain = pes * 128 * KIB - 8  # suits_chain
    rooted = [SMALL // pes, WIDE // pes, 4 * KIB - 8, 128 * KIB]  # LONG, the longest bundled
    return {
        "sum": [SMALL, 4 * KIB // pes, WIDE, 64 * KIB, MIB],  # SHORT, DOUBLING_OF_TWO, SEGMENT
        "max_to_root": [SMALL, WIDE, MIB],
        "broadcast": [SMALL, WIDE, chain],
        "scan": [SMALL // pes, WIDE // pes, 128 * KIB, chain],
        "fcollect": [SMALL // pes, KIB, WIDE // pes, 64 * KIB],  # SHORTER_THAN_ROUND
        "collect": [SMALL // pes],
        # SHORT, SHORTER_THAN_CROWDED_ROUND, BUNDLED, SEGMENT
        "alltoall": [SMALL // pes**2, WIDE // pes**2, 256, 16 * KIB // pes, 32 * KIB, MIB],
        "gather": rooted,
        "scatter": rooted,
    }


# These cells also run through the Rust API and beside a floor: the row, and its unit.
ROWS = {
    "p": ("put8_quiet", MICROSECONDS),
    "g": ("get8", MICROSECONDS),
    "fetch_add": ("fetch_add", MICROSECONDS),
    "compare_swap": ("compare_swap", MICROSECONDS),
    "pingpong": ("pingpong_half", HALF_MICROSECONDS),
    "put_rate": ("put8_rate", MILLIONS),
    "add_rate": ("random_add_rate", MILLIONS),
    **{
        f"{way}/{size_name(size)}": (f"{way}_{size_name(size)}", bandwidth(size))
        for way in ("put", "get")
        for size in (64 * KIB, MIB, 64 * MIB)
    },
    "barrier": ("barrier_all", MICROSECONDS),
    "sum/8": ("sum_1", MICROSECONDS),
    "sum/1M": ("sum_131072", MICROSECONDS),
    "broadcast/1M": ("broadcast_1M", MICROSECONDS),
    "fcollect/8": ("fcollect_8", MICROSECONDS),
    "fcollect/64K": ("fcollect_64K", MICROSECONDS),
    "malloc_free/4K": ("malloc_free_4K", MICROSECONDS),
}
ROW_BUDGETS = 4


def sizes(thresholds: Iterable[int] = (), most: int = 64 * MIB) -> list[int]:
    """The ladder, and the multiples of 8 on both sides of each threshold."""
    edges = {edge // 8 * 8 + step for edge in thresholds for step in (0, 8)}
    return sorted(size for size in {*LADDER, *edges} if 0 < size <= most + 8)


def cell(
    layout: str,
    operation: str,
    ways: Iterable[Way],
    size: int | None = None,
    pes: int = 2,
    memory: str = "symmetric",
    offset: int = 0,
) -> Cell:
    series = operation
    if (memory, offset) != ("symmetric", 0):
        series += f".{memory}+{offset}"
    if pes != 2:
        series += f".{pes}pes"
    plain = Cell(
        layout,
        series,
        tuple(ways),
        size,
        pes,
        quick=pes != 4 and size in (None, *QUICK_SIZES),
        request=f"{operation},{size or 8},{memory},{offset}",
    )
    if plain.name not in ROWS:
        return plain
    row, unit = ROWS[plain.name]
    more = Way(PROBE, (OURS,), suffix=".rust"), Way(PROBE, ("floor",), ("--floor",))
    return replace(
        plain, ways=plain.ways + more, row=row, unit=unit, quick=True, budgets=ROW_BUDGETS
    )


def one_sided(layout: str) -> list[Way]:
    return [Way(SWEEP, (OURS, *ONE_SIDED_PEERS[layout]))]


def together(layout: str) -> list[Way]:
    return [Way(SWEEP, tuple(dict.fromkeys((OURS, *PEERS, *ONE_SIDED_PEERS[layout]))))]


def strided(layout: str, operation: str, ways: list[Way], pes: int = 2) -> Iterator[Cell]:
    """Over TCP the peers send each element by itself, so symheap runs the longer sizes alone."""
    for size in sizes(most=8 * MIB if pes == 2 else 256 * KIB):
        alone = layout == "tcp" and size > (16 * KIB if pes == 2 else 512)
        yield cell(layout, operation, [Way(SWEEP, (OURS,))] if alone else ways, size, pes)


def rma(layout: str) -> Iterator[Cell | Quotient]:
    ways = one_sided(layout)
    for operation in "p", "g", "pingpong", "put_rate":
        yield cell(layout, operation, ways)
    for operation, edges in ("put", PUT), ("get", GET):
        for size in sizes(edges):
            yield cell(layout, operation, ways, size)
            yield cell(layout, operation, ways, size, memory="malloc", offset=16)
        for size in sizes(edges[:-2]):
            yield cell(layout, f"{operation}_nbi", ways, size)
        for memory, offset in ("symmetric", 16), ("malloc", 0), ("malloc", 2056), ("malloc", 4080):
            for size in 512, 4 * KIB, 64 * KIB, MIB:
                shifted = cell(layout, operation, ways, size, memory=memory, offset=offset)
                yield replace(shifted, quick=size == 4 * KIB)
        yield from strided(layout, f"i{operation}", ways)
    for size in sizes(PUT[:-2]):
        yield replace(cell(layout, "put_signal", ways, size), unit=HALF_MICROSECONDS)

    threads = cell(layout, "put_rate_4_threads", [Way(PROBE, (OURS,), suffix=".rust")])
    yield replace(threads, row="put8_rate_4_threads", unit=MILLIONS, budgets=2 * ROW_BUDGETS)
    if layout == "tcp":
        what = "time for a put from 4 threads, over that from 1"
        yield Quotient(what, f"{threads.key} .rust", "tcp:put_rate .rust", at_most=1)


def atomics(layout: str) -> Iterator[Cell]:
    ways = one_sided(layout)
    for operation in "fetch", "add", "fetch_add", "swap", "compare_swap", "add_rate":
        yield cell(layout, operation, ways)
    yield replace(cell(layout, "lock", ways), unit=HALF_MICROSECONDS)
    for operation in "fetch_add_contended", "lock_contended":
        yield cell(layout, operation, ways)


def collectives(layout: str) -> Iterator[Cell | Quotient]:
    ours, shmem = Way(SWEEP, (OURS,)), together(layout)
    for pes, most in (2, 64 * MIB), (4, MIB), (8, MIB):
        edges, mpi = collective_thresholds(pes), Way(MPI, MPI_PEERS if pes == 2 else PEERS)
        barrier = cell(layout, "barrier", shmem, pes=pes)
        yield replace(barrier, row="barrier_8", budgets=ROW_BUDGETS) if pes == 8 else barrier
        yield cell(layout, "team_sync", shmem, pes=pes)
        for size in 8, 64 * KIB:
            yield cell(layout, "team_sum", shmem, size, pes)
        for operation in "sum", "broadcast", "fcollect", "collect", "alltoall":
            for size in sizes(edges[operation], most):
                yield cell(layout, operation, shmem, size, pes)
        yield from strided(layout, "alltoalls", shmem, pes)
        for size in sizes(edges["scan"], most):
            yield cell(layout, "scan", [ours, mpi], size, pes)
        for operation in "max_to_root", "gather", "scatter":
            for size in sizes(edges[operation], most):
                yield cell(layout, operation, [Way(PROBE, (OURS,)), mpi], size, pes, "malloc", 16)
        for operation in "sum", "broadcast", "fcollect", "alltoall":
            for size in sizes(edges[operation], most) if pes == 2 else QUICK_SIZES:
                yield cell(layout, operation, [ours, mpi], size, pes, "malloc", 16)
    for size in OBJECTS:
        yield cell(layout, "malloc_free", shmem, size)
    if layout == "one_host":
        for operation in "sum", "fcollect":
            for name in "64K", "1M", "8M", "64M":
                private = f"one_host:{operation}.malloc+16/{name}"
                what = f"{operation} of {name}: time on private buffers, over that on symmetric"
                yield Quotient(what, private, f"one_host:{operation}/{name}", at_most=2.5)


def messages(layout: str) -> Iterator[Cell | Quotient]:
    ways = [Way(ROFI, (OURS,)), Way(MPI, MPI_PEERS)]
    for operation, unit, named, row, row_unit in (
        ("send_recv", HALF_MICROSECONDS, 8, "message_8", HALF_MICROSECONDS),
        ("send_stream", MICROSECONDS, MIB, "messages_1M", bandwidth(MIB)),
    ):
        for size in sizes(MESSAGE):
            plain = cell(layout, operation, ways, size, memory="malloc", offset=16)
            if size == named:
                yield replace(plain, row=row, unit=row_unit, budgets=ROW_BUDGETS)
            else:
                yield replace(plain, unit=unit)
    pair = [cell(layout, operation, ways[:1]) for operation in ("rofi_alloc", "rofi_barrier")]
    yield replace(pair[0], request=f"rofi_alloc,{KIB},malloc,0")
    yield pair[1]
    yield Quotient("`rofi_alloc` and release of 1 KiB, in barriers", pair[0].key, pair[1].key)


def progress(layout: str) -> Iterator[Cell | Quotient]:
    for name, pause, budgets in ("200us", 200, 8), ("5ms", 5000, 12), ("100ms", 100_000, 40):
        for target in "idle", "computing":
            yield Cell(
                layout,
                f"ask_{target}_{name}",
                tuple(one_sided(layout)),
                quick=layout == "tcp",
                mean=True,
                request=f"ask_{target},{pause},symmetric,0",
                budgets=budgets,
            )
        if layout == "tcp":
            busy, what = f"tcp:ask_computing_{name}", f"a computing target asked every {name}, over"
            yield Quotient(f"{what} an idle one asked as often", busy, f"tcp:ask_idle_{name}", 6)
            yield Quotient(f"{what} `fetch_add`", busy, "tcp:fetch_add", 6)
    if layout == "tcp":
        idle = cell(layout, "idle_share", [Way(SWEEP, (OURS,))])
        yield replace(idle, unit=Unit("%", 100), mean=True, budgets=50)
        yield Quotient("an idle progress thread's share of a core, %", idle.key, at_most=1)
    else:
        ways = [Way(SWEEP, (OURS,)), Way(PTHREADS, ("pthreads",))]
        row, barrier = "barrier_4_beside_spinners", cell(layout, "barrier", ways, pes=4)
        series = f"{barrier.series}.spinners"
        yield replace(barrier, series=series, row=row, quick=True, spinners=True, budgets=40)


def jobs(layout: str) -> Iterator[Cell]:
    if layout == "one_host":
        for pes in 2, 16:
            row, ways = f"start_{pes}", (Way(START, (OURS, *PEERS)),)
            yield Cell(layout, row, ways, pes=pes, unit=Unit("ms", 1e3), row=row)
        barrier = cell(layout, "barrier", [Way(SWEEP, (OURS, *PEERS))], pes=16)
        yield replace(barrier, row="barrier_16", budgets=ROW_BUDGETS)
    yield from heat(layout)


def heat(layout: str) -> Iterator[Cell]:
    small_steps = 100_000 if layout == "one_host" else 10_000
    for row, size, steps in ("heat_large", 2048, 100), ("heat_small", 32, small_steps):
        ours = Way(HEAT, (OURS,), ("--size", size, "--steps", steps))
        theirs = Way(HEAT_MPI, PEERS, (size, steps))
        pattern = r"verified.* ([\d.]+) M cell"
        yield Cell(layout, row, (ours, theirs), unit=MILLIONS, row=row, pattern=pattern)


PARTS = [rma, atomics, collectives, messages, progress, jobs]
