/* The sweep's blocking sends and receives, through MPI (-DWITH_MPI) or through rofi.h, whose two
 * calls are Team::send and Team::recv. harness.h has the usage. The buffers come from malloc.
 *
 * With MPI it also has the peers of the collectives that Open MPI's OpenSHMEM lacks, or refuses on
 * private buffers. With rofi.h it also times allocation.
 */
#include "harness.h"

#ifdef WITH_MPI
#include <mpi.h>

#define WORLD MPI_COMM_WORLD

static void join(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &me);
    MPI_Comm_size(WORLD, &npes);
}
static void leave(void) { MPI_Finalize(); }
static void give(void *data, size_t size) { MPI_Send(data, size, MPI_BYTE, !me, 0, WORLD); }
static void take(void *data, size_t size) { MPI_Recv(data, size, MPI_BYTE, !me, 0, WORLD, MPI_STATUS_IGNORE); }
static void synchronise(void) { MPI_Barrier(WORLD); }
static double largest(double value) {
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return value;
}

/* A collective that need not synchronise is timed with a barrier, here as on the other sides.
 * Otherwise the calls would overlap, and give a rate and not the time for one to complete. */
#define THEN_BARRIER(name, call) RUN(name) { EACH { call; MPI_Barrier(WORLD); } }
#define PARTS src, words, MPI_DOUBLE, dst, words, MPI_DOUBLE
RUN(sum) { EACH MPI_Allreduce(src, dst, words, MPI_DOUBLE, MPI_SUM, WORLD); }
THEN_BARRIER(scan, MPI_Scan(src, dst, words, MPI_DOUBLE, MPI_SUM, WORLD))
THEN_BARRIER(broadcast, MPI_Bcast(me ? dst : src, words, MPI_DOUBLE, 0, WORLD))
RUN(fcollect) { EACH MPI_Allgather(PARTS, WORLD); }
RUN(alltoall) { EACH MPI_Alltoall(PARTS, WORLD); }
THEN_BARRIER(max_to_root, MPI_Reduce(me ? src : MPI_IN_PLACE, src, words, MPI_UINT64_T, MPI_MAX, 0, WORLD))
THEN_BARRIER(gather, MPI_Gather(PARTS, 0, WORLD))
THEN_BARRIER(scatter, MPI_Scatter(PARTS, 0, WORLD))

static void check_max_to_root(void) { expect(src, me ? me : npes - 1, 0, 1); }
static void check_gather(void) { if (me == 0) check_allgather(); }
static void check_scatter(void) { expect(dst, 0, me * words, 1); }
#else
#include <rofi.h>

static void join(void) {
    require(rofi_init(NULL, NULL) == 0, "cannot start");
    me = rofi_get_id(), npes = rofi_get_size();
    require(npes == 2, "run it as 2 PEs");
}
static void leave(void) { rofi_finit(); }
static void give(void *data, size_t size) { require(rofi_send(!me, data, size, 0) == 0, "cannot send"); }
static void take(void *data, size_t size) { require(rofi_recv(data, size, 0) == 0, "cannot receive"); }
static void synchronise(void) { rofi_barrier(); }
static double largest(double value) {
    double other;
    if (me == 0) give(&value, 8);
    take(&other, 8);
    if (me == 1) give(&value, 8);
    return value > other ? value : other;
}

RUN(barrier) { EACH rofi_barrier(); }
RUN(allocate) {
    EACH {
        void *region;
        require(rofi_alloc(bytes, 0, &region) == 0, "cannot allocate");
        rofi_release(region);
    }
}
#endif

static void reset(void) {}

/* The bytes go there and back. */
RUN(send_recv) {
    EACH {
        if (me == 0) give(src, bytes);
        take(dst, bytes);
        if (me == 1) give(src, bytes);
    }
}
/* The bytes go one way, and every 32nd message is acknowledged. */
RUN(send_stream) {
    char receipt = 0;
    EACH {
        if (me == 0) give(src, bytes);
        if (me == 1) take(dst, bytes);
        if (i % 32 == 0 || i == end - 1) (me == 0 ? take : give)(&receipt, 1);
    }
}
static void check_send_recv(void) { expect(dst, !me, 0, 1); }

static const struct operation operations[] = {
    {"send_recv", send_recv, check_send_recv},
    {"send_stream", send_stream, check_broadcast},
#ifdef WITH_MPI
    {"sum", sum, check_sum},
    {"scan", scan, check_scan},
    {"broadcast", broadcast, check_broadcast},
    {"fcollect", fcollect, check_allgather, PART_FOR_EACH_PE},
    {"alltoall", alltoall, check_alltoall, PART_FOR_EACH_PE},
    {"max_to_root", max_to_root, check_max_to_root},
    {"gather", gather, check_gather, PART_FOR_EACH_PE},
    {"scatter", scatter, check_scatter, PART_FOR_EACH_PE},
#else
    {"rofi_barrier", barrier},
    {"rofi_alloc", allocate},
#endif
    {NULL},
};

int main(int argc, char **argv) {
    require(argc > 1, "the sweep needs a cell");
    join();
    run_cells(argv + 1, operations, NULL);
    leave();
    return 0;
}
