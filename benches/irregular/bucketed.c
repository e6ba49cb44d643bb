/* Histogram and index-gather with MPI_Alltoallv, bucketed by hand.
 *
 * It has every advantage that is easy to give: one pass into buckets that cannot overflow, 32-bit
 * offsets, plain adds by the owner, huge pages, and rounds of a size that the fourth argument tunes. */

#define _GNU_SOURCE
#include "common.h"
#include <mpi.h>
#include <sys/mman.h>

int main(int argc, char **argv) {
    int me, n;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &n);
    struct run run = parse(argc, argv, me, n);
    uint64_t mask = (1ull << run.share_bits) - 1, round = argc > 4 ? atoi(argv[4]) : 1 << 16;
    uint64_t *table = aligned_alloc(2 << 20, 8 * (mask + 1)), *found = touched(run.gather * 8 * run.count);
    if (!table || round == 0) MPI_Abort(MPI_COMM_WORLD, 1);
    madvise(table, 8 * (mask + 1), MADV_HUGEPAGE);
    fill(run, table, me);

    uint32_t *out = touched(4 * n * round), *in = touched(4 * n * round), *places = touched(4 * round);
    uint64_t *answers = touched(8 * n * round), *answered = touched(8 * n * round);
    int starts[n], ends[n], sent[n], received[n];
    for (int pe = 0; pe < n; pe++) starts[pe] = pe * round;

    MPI_Barrier(MPI_COMM_WORLD);
    double started = now();
    for (uint64_t first = 0; first < run.count; first += round) {
        uint64_t count = run.count - first < round ? run.count - first : round;
        memcpy(ends, starts, sizeof ends);
        for (uint64_t i = 0; i < count; i++) {
            uint64_t index = index_of(run, first + i);
            int place = ends[index >> run.share_bits]++;
            out[place] = index & mask;
            if (run.gather) places[i] = place;
        }
        for (int pe = 0; pe < n; pe++) sent[pe] = ends[pe] - starts[pe];
        MPI_Alltoall(sent, 1, MPI_INT, received, 1, MPI_INT, MPI_COMM_WORLD);
        MPI_Alltoallv(out, sent, starts, MPI_UINT32_T, in, received, starts, MPI_UINT32_T, MPI_COMM_WORLD);
        for (int pe = 0; pe < n; pe++)
            for (int i = starts[pe], end = i + received[pe]; i < end; i++) {
                if (run.gather) answers[i] = table[in[i]];
                else table[in[i]]++;
            }
        if (!run.gather) continue;
        MPI_Alltoallv(answers, received, starts, MPI_UINT64_T, answered, sent, starts, MPI_UINT64_T, MPI_COMM_WORLD);
        for (uint64_t i = 0; i < count; i++) found[first + i] = answered[places[i]];
    }
    MPI_Barrier(MPI_COMM_WORLD);
    double seconds = now() - started;

    uint64_t errors = error(run, table, found, me);
    MPI_Allreduce(MPI_IN_PLACE, &errors, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    if (me == 0) report(run, errors, seconds);
    MPI_Finalize();
    return errors != 0;
}
