/* The OpenSHMEM cells of the sweep, for any library of version 1.4 or later. harness.h has the usage.
 *
 * One-sided operations go from PE 0 to the last PE, while the others wait in a collective. On a 1.4
 * library a signal is a put, a fence and an atomic, and the world team is the active set of all PEs.
 * It needs 400 MiB of symmetric heap.
 */
#include "harness.h"
#include <shmem.h>
#include <stdint.h>

#define VERSION (10 * SHMEM_MAJOR_VERSION + SHMEM_MINOR_VERSION)

/* WINDOW is the number of non-blocking operations between quiets. */
enum { SLOTS = MIB, WINDOW = 64 };

/* Everything that is reached remotely is on the heap: static data is slower in some libraries. */
static struct {
    _Alignas(128) long word;
    _Alignas(128) long lock;
    _Alignas(128) uint64_t signal;
    _Alignas(128) long psync[3][SHMEM_SYNC_SIZE];
    _Alignas(128) double value, result, work[SHMEM_REDUCE_MIN_WRKDATA_SIZE + 1];
    _Alignas(PAGE) long table[SLOTS];
} *s;
static double *work[2];
static int last;

static void synchronise(void) { shmem_barrier_all(); }
static void reset(void) { s->word = s->signal = 0; }
static double largest(double value) {
    s->value = value;
    shmem_barrier_all();
    shmem_double_max_to_all(&s->result, &s->value, 1, 0, 0, npes, s->work, s->psync[2]);
    return s->result;
}

static size_t slot(unsigned long i) {
    i *= 0x9e3779b97f4a7c15UL;
    return ((i ^ i >> 32) * 0xd6e8feb86659fd93UL >> 32) % SLOTS;
}

/* PE 0 performs the operations, and their remote completion is timed too. */
#define FROM_FIRST(name, ...) RUN(name) { if (me == 0) { EACH { __VA_ARGS__; } shmem_quiet(); } }

FROM_FIRST(put, shmem_putmem(dst, src, bytes, last); shmem_quiet())
FROM_FIRST(get, shmem_getmem(dst, src, bytes, last))
FROM_FIRST(put_nbi, shmem_putmem_nbi(dst, src, bytes, last); if (i % WINDOW == 0) shmem_quiet())
FROM_FIRST(get_nbi, shmem_getmem_nbi(dst, src, bytes, last); if (i % WINDOW == 0) shmem_quiet())
FROM_FIRST(iput, shmem_double_iput(dst, src, 2, 2, words, last); shmem_quiet())
FROM_FIRST(iget, shmem_double_iget(dst, src, 2, 2, words, last))
FROM_FIRST(p, shmem_long_p(&s->word, i + 1, last); shmem_quiet())
FROM_FIRST(g, bad += shmem_long_g(&s->word, last) != 0)
FROM_FIRST(put_rate, shmem_long_p(&s->table[i % 4096], i % 4096 + 1, last))
FROM_FIRST(fetch, bad += shmem_long_atomic_fetch(&s->word, last) != 0)
FROM_FIRST(add, shmem_long_atomic_add(&s->word, 1, last); shmem_quiet())
FROM_FIRST(fetch_add, bad += shmem_long_atomic_fetch_add(&s->word, 1, last) != i)
FROM_FIRST(swap, bad += shmem_long_atomic_swap(&s->word, i + 1, last) != i)
FROM_FIRST(compare_swap, bad += shmem_long_atomic_compare_swap(&s->word, i, i + 1, last) != i)
FROM_FIRST(add_rate, shmem_long_atomic_add(&s->table[slot(i)], 1, last))

static void check_put(void) { if (me == last) expect(dst, 0, 0, 1); }
static void check_get(void) { if (me == 0) expect(dst, last, 0, 1); }
static void check_iput(void) { if (me == last) expect(dst, 0, 0, 2); }
static void check_iget(void) { if (me == 0) expect(dst, last, 0, 2); }
static void check_word(void) { bad += me == last && s->word != done; }
static void check_word_of_all(void) { bad += me == last && s->word != done * npes; }
/* These two leave the table zeroed. */
static void check_put_rate(void) {
    for (long i = 0; me == last && i < done && i < 4096; i++) bad += (s->table[i] -= i + 1) != 0;
}
static void check_add_rate(void) {
    if (me != last) return;
    for (long i = 0; i < done; i++) s->table[slot(i)]--;
    for (long i = 0; i < SLOTS; i++) bad += s->table[i] != 0;
}

RUN(pingpong) {
    if (me == 0 || me == last) EACH {
        if (me == 0) shmem_long_p(&s->word, i + 1, last);
        shmem_long_wait_until(&s->word, SHMEM_CMP_EQ, i + 1);
        if (me == last) shmem_long_p(&s->word, i + 1, 0);
    }
}

static void put_with_signal(uint64_t value, int pe) {
#if VERSION >= 15
    shmem_putmem_signal(dst, src, bytes, &s->signal, value, SHMEM_SIGNAL_SET, pe);
#else
    shmem_putmem(dst, src, bytes, pe);
    shmem_fence();
    shmem_ulong_atomic_set(&s->signal, value, pe);
#endif
}
/* The bytes go there and back. */
RUN(put_signal) {
    if (me == 0 || me == last) EACH {
        if (me == 0) put_with_signal(i + 1, last);
        shmem_uint64_wait_until(&s->signal, SHMEM_CMP_EQ, i + 1);
        if (me == last) put_with_signal(i + 1, 0);
    }
}
static void check_put_signal(void) { check_put(), check_get(); }

/* One PE is the lock's home, so each PE takes its turn while the others wait. */
RUN(lock) {
    for (int pe = 0; pe < npes; pe++) {
        if (me == pe) EACH { shmem_set_lock(&s->lock); shmem_clear_lock(&s->lock); }
        shmem_barrier_all();
    }
}
RUN(lock_contended) {
    EACH {
        shmem_set_lock(&s->lock);
        shmem_long_p(&s->word, shmem_long_g(&s->word, last) + 1, last);
        shmem_quiet();
        shmem_clear_lock(&s->lock);
    }
}
RUN(fetch_add_contended) { EACH shmem_long_atomic_fetch_add(&s->word, 1, last); }

#define ALL 0, 0, npes
RUN(barrier) { EACH shmem_barrier_all(); }
RUN(sum) { EACH shmem_double_sum_to_all(dst, src, words, ALL, work[i & 1], s->psync[i & 1]); }
/* A broadcast does not synchronise, so reusing pSync takes a barrier, which is timed too. */
RUN(broadcast) { EACH { shmem_broadcast64(dst, src, words, 0, ALL, s->psync[0]); shmem_barrier_all(); } }
RUN(fcollect) { EACH shmem_fcollect64(dst, src, words, ALL, s->psync[i & 1]); }
RUN(collect) { EACH shmem_collect64(dst, src, words, ALL, s->psync[i & 1]); }
RUN(alltoall) { EACH shmem_alltoall64(dst, src, words, ALL, s->psync[i & 1]); }
RUN(alltoalls) { EACH shmem_alltoalls64(dst, src, 2, 2, words, ALL, s->psync[i & 1]); }
RUN(malloc_free) { EACH { void *object = shmem_malloc(bytes); bad += !object; shmem_free(object); } }
#if VERSION >= 15
RUN(team_sync) { EACH shmem_team_sync(SHMEM_TEAM_WORLD); }
RUN(team_sum) { EACH shmem_double_sum_reduce(SHMEM_TEAM_WORLD, dst, src, words); }
#else
RUN(team_sync) { EACH shmem_sync_all(); }
RUN(team_sum) { sum(count); }
#endif
#if VERSION >= 16
/* The barrier is there because the peer in messages.c needs one. */
RUN(scan) { EACH { shmem_double_sum_inscan(SHMEM_TEAM_WORLD, dst, src, words); shmem_barrier_all(); } }
#endif

static void check_alltoalls(void) {
    for (int pe = 0; pe < npes; pe++) expect(dst + 2 * pe * words, pe, 2 * me * words, 2);
}

/* The mean time of a fetch-add that follows a pause. The cell's BYTES is the pause in microseconds. */
static double ask(double seconds) {
    double waited = 0;
    long asked = 0;
    if (me == 0) {
        for (double end = now() + seconds; now() < end; asked++) {
            for (double due = now() + bytes * 1e-6; now() < due;) {}
            double start = now();
            bad += shmem_long_atomic_fetch_add(&s->word, 1, last) != asked;
            waited += now() - start;
        }
        shmem_ulong_atomic_set(&s->signal, 1, last);
        shmem_quiet();
    }
    return asked ? waited / asked : 0;
}

/* The target stays out of the library. It gives up if PE 0 is still waiting long after the end. */
static double ask_computing(double seconds) {
    double mean = ask(seconds), end = now() + seconds + 1;
    volatile uint64_t *finished = &s->signal;
    while (me == last && !*finished && now() < end) {}
    if (largest(me == last && !*finished) > 0) failure = "unanswered";
    return mean;
}

/* The share of a core that a sleeping PE uses, once the library has had time to settle. */
static double idle_share(double seconds) {
    nanosleep(&(struct timespec){0, 200000000}, NULL);
    double start = now(), used = clock_seconds(CLOCK_PROCESS_CPUTIME_ID);
    nanosleep(&(struct timespec){seconds, (seconds - (long)seconds) * 1e9}, NULL);
    return largest((clock_seconds(CLOCK_PROCESS_CPUTIME_ID) - used) / (now() - start));
}

#define OPERATION(name, ...) {#name, name, __VA_ARGS__}
static const struct operation operations[] = {
    OPERATION(put, check_put, TARGET_IS_REMOTE),
    OPERATION(get, check_get, SOURCE_IS_REMOTE),
    OPERATION(put_nbi, check_put, TARGET_IS_REMOTE),
    OPERATION(get_nbi, check_get, SOURCE_IS_REMOTE),
    OPERATION(iput, check_iput, TARGET_IS_REMOTE | STRIDED),
    OPERATION(iget, check_iget, SOURCE_IS_REMOTE | STRIDED),
    OPERATION(put_signal, check_put_signal, TARGET_IS_REMOTE),
    OPERATION(p, check_word),
    OPERATION(g, NULL),
    OPERATION(pingpong, check_word),
    OPERATION(put_rate, check_put_rate),
    OPERATION(fetch, NULL),
    OPERATION(add, check_word),
    OPERATION(fetch_add, check_word),
    OPERATION(swap, check_word),
    OPERATION(compare_swap, check_word),
    OPERATION(add_rate, check_add_rate),
    OPERATION(fetch_add_contended, check_word_of_all),
    OPERATION(lock, NULL),
    OPERATION(lock_contended, check_word_of_all),
    OPERATION(barrier, NULL),
    OPERATION(team_sync, NULL),
    OPERATION(sum, check_sum),
    OPERATION(team_sum, check_sum),
    OPERATION(broadcast, check_broadcast),
    OPERATION(fcollect, check_allgather, PART_FOR_EACH_PE),
    OPERATION(collect, check_allgather, PART_FOR_EACH_PE),
    OPERATION(alltoall, check_alltoall, PART_FOR_EACH_PE),
    OPERATION(alltoalls, check_alltoalls, PART_FOR_EACH_PE | STRIDED),
    OPERATION(malloc_free, NULL),
#if VERSION >= 16
    OPERATION(scan, check_scan),
#endif
    {"ask_idle", .measure = ask},
    {"ask_computing", .measure = ask_computing},
    {"idle_share", .measure = idle_share},
    {NULL},
};

int main(int argc, char **argv) {
    shmem_init();
    me = shmem_my_pe(), npes = shmem_n_pes(), last = npes - 1;
    require(argc > 1 && npes > 1, "the sweep needs a cell and two PEs");
    char *symmetric[] = {shmem_align(PAGE, capacity()), shmem_align(PAGE, capacity())};
    s = shmem_align(PAGE, sizeof *s);
    /* A reduction's work array is half as long as its data, which fill half a buffer at most. */
    for (int i = 0; i < 2; i++) work[i] = shmem_malloc(capacity() / 4);
    require(s && symmetric[0] && symmetric[1] && work[0] && work[1], "the symmetric heap is too small");
    memset(s, 0, sizeof *s);
    for (int i = 0; i < 3 * SHMEM_SYNC_SIZE; i++) s->psync[i % 3][i / 3] = SHMEM_SYNC_VALUE;
    run_cells(argv + 1, operations, symmetric);
    shmem_finalize();
    return 0;
}
