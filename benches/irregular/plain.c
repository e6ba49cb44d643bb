/* Histogram and index-gather as plain OpenSHMEM: one call for each element. */

#include "common.h"
#include <shmem.h>

int main(int argc, char **argv) {
    static uint64_t errors;
    shmem_init();
    int me = shmem_my_pe();
    struct run run = parse(argc, argv, me, shmem_n_pes());
    uint64_t mask = (1ull << run.share_bits) - 1;
    uint64_t *table = shmem_malloc(8 * (mask + 1)), *found = touched(run.gather * 8 * run.count);
    if (!table) shmem_global_exit(1);
    fill(run, table, me);

    shmem_barrier_all();
    double started = now();
    for (uint64_t i = 0; i < run.count; i++) {
        uint64_t index = index_of(run, i);
        if (run.gather) found[i] = shmem_ulong_g(&table[index & mask], index >> run.share_bits);
        else shmem_ulong_atomic_add(&table[index & mask], 1, index >> run.share_bits);
    }
    shmem_barrier_all();
    double seconds = now() - started;

    shmem_ulong_atomic_add(&errors, error(run, table, found, me), 0);
    shmem_barrier_all();
    if (me == 0) report(run, errors, seconds);
    shmem_finalize();
    return errors != 0;
}
