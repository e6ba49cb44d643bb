/* What the C programs of the sweep share: their arguments, their buffers and their timing.
 *
 *   PROGRAM OPERATION,BYTES,symmetric|malloc,OFFSET,SECONDS...
 *
 * Each argument is a cell: an operation on buffers that start OFFSET bytes into a page, repeated
 * for about SECONDS. PE 0 prints `ready`, and then each argument with the seconds for one operation,
 * or with a word that says why there are none. Buffers are reused, so short ones stay in the cache.
 */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { PAGE = 4096, MIB = 1 << 20, BATCHES = 3 };

struct operation {
    const char *name;
    void (*run)(long count), (*check)(void);
    /* A remote buffer is symmetric and starts a page, whatever the cell says. */
    enum { SOURCE_IS_REMOTE = 1, TARGET_IS_REMOTE = 2, STRIDED = 4, PART_FOR_EACH_PE = 8 } buffers;
    /* An operation that is not repeated back to back has this instead of `run`. */
    double (*measure)(double seconds);
};

static int me, npes;
static double *src, *dst;
static size_t bytes, words;
/* The operations so far in this cell, and the wrong values that this PE has seen. */
static long done, bad;
/* Why the cell has no figure. All PEs set it together. */
static const char *failure;

/* The program defines these. All PEs call them together. */
static void synchronise(void);
static double largest(double value);
static void reset(void);

/* The body of `run` performs the operations from `done` on. */
#define RUN(name) static void name(long count)
#define EACH for (long i = done, end = done + count; i < end; i++)

static void require(int holds, const char *complaint) {
    if (holds) return;
    fprintf(stderr, "%s\n", complaint);
    exit(2);
}

static inline double clock_seconds(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}
static inline double now(void) { return clock_seconds(CLOCK_MONOTONIC); }

/* The bytes that each buffer needs: two parts of the longest size, or 1 MiB for each of 16 PEs. */
static inline size_t capacity(void) { return (npes == 2 ? 128 : 16) * MIB + PAGE; }

/* What a PE's source holds. Sums of these are exact. */
static inline double pattern(int pe, long i) { return i * 64 + pe + 1; }

static inline void expect(const double *found, int pe, long first, long stride) {
    for (long i = 0; i < (long)words * stride; i += stride) bad += found[i] != pattern(pe, first + i);
}
static inline void expect_sum_of(int pes) {
    for (long i = 0; i < (long)words; i++) bad += dst[i] != i * 64 * pes + pes * (pes + 1) / 2;
}
static inline void check_sum(void) { expect_sum_of(npes); }
static inline void check_scan(void) { expect_sum_of(me + 1); }
static inline void check_broadcast(void) {
    if (me != 0) expect(dst, 0, 0, 1);
}
static inline void check_allgather(void) {
    for (int pe = 0; pe < npes; pe++) expect(dst + pe * words, pe, 0, 1);
}
static inline void check_alltoall(void) {
    for (int pe = 0; pe < npes; pe++) expect(dst + pe * words, pe, me * words, 1);
}

/* Every PE gets the slowest one's time, so all choose the same next count. */
static double batch(const struct operation *operation, long count) {
    synchronise();
    double start = now();
    operation->run(count);
    double took = now() - start;
    done += count;
    return largest(took);
}

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The median of the batches. A short batch starts them afresh, so a stall cannot fix a low count. */
static double repeat(const struct operation *operation, double seconds) {
    double slice = seconds / (BATCHES + 1), each[BATCHES];
    int taken = 0;
    batch(operation, 1);
    for (long count = 1; taken < BATCHES;) {
        double took = batch(operation, count);
        if (took < slice / 2) {
            count = count * (took < slice / 32 ? 32 : slice / took) + 1;
            taken = 0;
            continue;
        }
        each[taken++] = took / count;
        /* One operation can exceed the whole budget. */
        if (count == 1 && took > (taken == 1 ? 10 * seconds : seconds)) break;
    }
    qsort(each, taken, sizeof *each, by_value);
    return each[(taken - 1) / 2];
}

static double measure(const struct operation *operation, double seconds) {
    int buffers = operation->buffers;
    size_t span = words * (buffers & STRIDED ? 2 : 1) * (buffers & PART_FOR_EACH_PE ? npes : 1);
    require(8 * span + PAGE <= capacity(), "the cell is too long for the buffers");
    for (size_t i = 0; i < span; i++) src[i] = pattern(me, i);
    memset(dst, 0, 8 * span);
    done = bad = 0;
    reset();
    synchronise();
    double figure = operation->measure ? operation->measure(seconds) : repeat(operation, seconds);
    synchronise();
    if (operation->check) operation->check();
    if (largest(bad) > 0) failure = "wrong";
    return figure;
}

/* `operations` ends with a null name. `symmetric` is a source and a target, or null. */
static void run_cells(char **cells, const struct operation *operations, char **symmetric) {
    char *private[] = {aligned_alloc(PAGE, capacity()), aligned_alloc(PAGE, capacity())};
    require(private[0] && private[1], "there is no memory for the buffers");
    setvbuf(stdout, NULL, _IOLBF, 0);
    synchronise();
    if (me == 0) puts("ready");
    for (; *cells; cells++) {
        char name[32], memory[16];
        size_t offset;
        double seconds, figure = 0;
        int fields = sscanf(*cells, "%31[^,],%zu,%15[^,],%zu,%lf", name, &bytes, memory, &offset, &seconds);
        require(fields == 5 && bytes % 8 == 0 && offset % 8 == 0 && offset < PAGE && seconds > 0,
                "a cell is OPERATION,BYTES,symmetric|malloc,OFFSET,SECONDS, in multiples of 8 bytes");
        const struct operation *operation = operations;
        while (operation->name && strcmp(operation->name, name)) operation++;
        char **local = symmetric && strcmp(memory, "malloc") ? symmetric : private;
        src = (double *)(operation->buffers & SOURCE_IS_REMOTE ? symmetric[0] : local[0] + offset);
        dst = (double *)(operation->buffers & TARGET_IS_REMOTE ? symmetric[1] : local[1] + offset);
        words = bytes / 8;
        failure = operation->name ? NULL : "lacking";
        if (!failure) figure = measure(operation, seconds);
        if (me == 0 && failure) printf("%s %s\n", *cells, failure);
        else if (me == 0) printf("%s %.5g\n", *cells, figure);
    }
    free(private[0]), free(private[1]);
}
