/* Odd PEs run the executable that the first argument names, which is this built with -DOTHER. Its
 * segments have the same sizes, but two variables have changed places. */
#define _POSIX_C_SOURCE 200809L
#include <unistd.h>

#include "check.h"

#ifdef OTHER
static struct { long bystander, shared; } both;
static const long constant = 2;
#else
static struct { long shared, bystander; } both;
static const long constant = 1;
#endif
static long lock, table[4096], sums[4096];
static const volatile long *const which = &constant;

int main(int argc, char **argv) {
    CHECK(argc == 3);
    const char *rank = getenv("PMI_RANK");
    if (rank && atoi(rank) % 2 != *which - 1) CHECK(execv(argv[1], argv) == 0);
    begin();
    long *heap = shmem_calloc(2, sizeof *heap), got;
#define MISTAKE(name) if (strcmp(argv[2], name) == 0 && me == 0)
    MISTAKE("p") shmem_long_p(&both.shared, 1, 1);
    MISTAKE("get") shmem_long_get(&got, &both.shared, 1, 1);
    MISTAKE("constant") shmem_long_g(&constant, 1);
    MISTAKE("iput") shmem_long_iput(table, sums, 2, 1, 2, 1);
    MISTAKE("context") shmem_ctx_long_atomic_inc(ctx, &both.shared, REVERSED(1));
    MISTAKE("signal") shmem_putmem_signal(heap, sums, 8, (uint64_t *)&both.shared, 1, SHMEM_SIGNAL_SET, 1);

    int same = 0;
    EACH(pe, npes) {
        const int is_same = pe % 2 == me % 2;
        same += is_same;
        CHECK(shmem_pe_accessible(pe) == is_same && shmem_addr_accessible(heap, pe));
        CHECK(shmem_addr_accessible(&both.shared, pe) == is_same && shmem_addr_accessible(&constant, pe) == is_same);
        CHECK(is_same || (!shmem_ptr(&both.shared, pe) && !shmem_ptr(&constant, pe)));
        shmem_long_atomic_inc(heap, pe);
        if (is_same) shmem_long_atomic_inc(&both.shared, pe);
    }
    settle();
    CHECK(*heap == npes && both.shared == same && both.bystander == 0);

    /* A lock among the variables serves the PEs that have it. */
    EACH(i, 20) {
        shmem_set_lock(&lock);
        shmem_long_p(&heap[1], shmem_long_g(&heap[1], me % 2) + 1, me % 2);
        shmem_clear_lock(&lock);
    }
    settle();
    CHECK(shmem_long_g(&heap[1], me % 2) == 20 * same);

    EACH(i, 4096) table[i] = i;
    shmem_long_sum_reduce(SHMEM_TEAM_WORLD, sums, table, 4096);
    EACH(i, 4096) CHECK(sums[i] == i * npes);
    return end();
}
