/* What the C peers share: the examples' random numbers, their sizes and their report. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static inline uint64_t nth(uint64_t n) {
    uint64_t x = (n + 1) * 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

/* The table and the team are powers of two, so that an owner and an offset cost a shift and a mask. */
struct run {
    int gather, table_bits, share_bits;
    /* This PE's operations are those from `first` on. */
    uint64_t first, count, total;
};

static struct run parse(int argc, char **argv, int me, int n) {
    uint64_t len = argc > 3 ? strtoull(argv[2], NULL, 10) : 0;
    if (len < 2 * (uint64_t)n || len & (len - 1) || n & (n - 1) || len / n > UINT32_MAX) {
        fprintf(stderr, "usage: %s histogram|index_gather ENTRIES OPERATIONS\n"
                        "ENTRIES and the number of PEs must be powers of two\n", argv[0]);
        exit(2);
    }
    uint64_t count = strtoull(argv[3], NULL, 10) / n;
    return (struct run){!strcmp(argv[1], "index_gather"), __builtin_ctzll(len),
                        __builtin_ctzll(len / n), me * count, count, n * count};
}

static inline uint64_t index_of(struct run run, uint64_t i) {
    return nth(run.first + i) >> (64 - run.table_bits);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

/* Memory whose pages are present, so that no fault is timed. */
static void *touched(size_t bytes) {
    void *memory = malloc(bytes + 1);
    if (!memory) abort();
    return memset(memory, 1, bytes);
}

static void fill(struct run run, uint64_t *table, uint64_t me) {
    for (uint64_t i = 0; i >> run.share_bits == 0; i++)
        table[i] = run.gather ? nth((me << run.share_bits) + i) : 0;
}

/* The PEs' results add up to 0 if the run was right. */
static uint64_t error(struct run run, const uint64_t *table, const uint64_t *found, uint64_t me) {
    uint64_t sum = 0;
    for (uint64_t i = 0; i < run.count; i++)
        sum += run.gather ? found[i] != nth(index_of(run, i)) : nth(index_of(run, i));
    for (uint64_t i = 0; !run.gather && i >> run.share_bits == 0; i++)
        sum -= table[i] * nth((me << run.share_bits) + i);
    return sum;
}

static void report(struct run run, uint64_t errors, double seconds) {
    if (errors) puts("wrong result");
    else printf("verified: %.4f M operations/s\n", run.total / seconds / 1e6);
    fflush(stdout);
}
