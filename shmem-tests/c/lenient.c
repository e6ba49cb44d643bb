/* Calls that the specification does not promise, and that have one harmless meaning. */
#include <math.h>

#include "check.h"

static long sync_words[SHMEM_SYNC_SIZE];

static void outside_an_active_set(void) {
    static int work[SHMEM_REDUCE_MIN_WRKDATA_SIZE], in = 7, out;
    const int evens = (npes + 1) / 2;
    EACH(round, 2) {
        out = -1;
        shmem_int_sum_to_all(&out, &in, 1, 0, 1, evens, work, sync_words);
        CHECK(out == (me % 2 ? -1 : 7 * evens));
        out = -1;
        shmem_fcollect32(&out, &in, 1, npes - 1, 0, 1, sync_words);
        CHECK(out == (me == npes - 1 ? 7 : -1));
        shmem_barrier(0, 0, 1, sync_words);
    }
}

static void alignments(void) {
    CHECK(!shmem_align(0, 64) && !shmem_align(24, 64) && !shmem_align(SIZE_MAX, 1 << 20));
    long *after = shmem_align(128, 8);
    CHECK(after && (uintptr_t)after % 128 == 0);
    shmem_free(after);
}

static void misaligned_waits(void) {
    char *bytes = shmem_calloc(128, 1), ones[24];
    memset(ones, 1, sizeof ones);
    /* The first long crosses a cache line. */
    long *words = (long *)(bytes + 61);
    const long expected = 0x0101010101010101;
    CHECK(!shmem_long_test(words, SHMEM_CMP_NE, 0) && !shmem_long_test_all(words, 3, NULL, SHMEM_CMP_NE, 0));
    settle();
    shmem_putmem(words, ones, sizeof ones, right);
    shmem_short_wait_until((short *)words, SHMEM_CMP_EQ, 0x0101);
    shmem_long_wait_until_all(words, 3, NULL, SHMEM_CMP_EQ, expected);
    CHECK(shmem_signal_wait_until((uint64_t *)words, SHMEM_CMP_NE, 0) == (uint64_t)expected);
    CHECK(shmem_long_test(words, SHMEM_CMP_EQ, expected));
    shmem_free(bytes);
}

/* Every collective on `count` elements for each PE, in buffers of any kind and alignment. */
static void collectives_on(char *to, char *from, int count) {
    long *dest = (long *)to, *source = (long *)from, value;
#define AT(i) (memcpy(&value, to + sizeof value * (size_t)(i), sizeof value), value)
    EACH(i, count * npes) value = me + i, memcpy(from + sizeof value * (size_t)i, &value, sizeof value);
    const size_t n = (size_t)count;
    shmem_long_broadcast(SHMEM_TEAM_WORLD, dest, source, n, npes - 1);
    EACH(i, count) CHECK(AT(i) == npes - 1 + i);
    shmem_long_sum_reduce(SHMEM_TEAM_WORLD, dest, source, n);
    EACH(i, count) CHECK(AT(i) == npes * (npes - 1) / 2 + npes * i);
    shmem_long_max_reduce(SHMEM_TEAM_WORLD, dest, dest, n);
    EACH(i, count) CHECK(AT(i) == npes * (npes - 1) / 2 + npes * i);
    shmem_long_sum_inscan(SHMEM_TEAM_WORLD, dest, source, n);
    EACH(i, count) CHECK(AT(i) == me * (me + 1) / 2 + (me + 1) * i);
    shmem_long_fcollect(SHMEM_TEAM_WORLD, dest, source, n);
    EACH(i, count * npes) CHECK(AT(i) == i / count + i % count);
    shmem_long_alltoall(SHMEM_TEAM_WORLD, dest, source, n);
    EACH(i, count * npes) CHECK(AT(i) == i / count + me * count + i % count);
    shmem_collect64(dest, source, n, 0, 0, npes, sync_words);
    EACH(i, count * npes) CHECK(AT(i) == i / count + i % count);
    shmem_long_alltoalls(SHMEM_TEAM_WORLD, dest, source, 2, 1, 1);
    EACH(pe, npes) CHECK(AT(2 * pe) == pe + me);
}

static void private_buffers(void) {
    enum { MANY = 5000 };
    const size_t size = sizeof(long) * MANY * (size_t)npes + 1;
    long on_stack[2][16];
    char *private[] = {malloc(size), malloc(size)}, *heap[] = {shmem_malloc(size), shmem_malloc(size)};
    collectives_on((char *)on_stack[0], (char *)on_stack[1], 2);
    collectives_on(private[0], private[1], MANY);
    collectives_on(me % 2 ? private[0] : heap[0], me == 0 ? private[1] : heap[1], MANY);
    collectives_on(heap[0] + 1, heap[1] + 1, MANY);
    collectives_on(private[0] + 1, private[1] + 1, 2);
    free(private[0]), free(private[1]);
}

static void unknown_hints(void) {
    static long word;
    shmem_ctx_t other;
    shmem_team_t team;
    shmem_team_config_t config = {3};
    CHECK(shmem_ctx_create(1L << 20, &other) == 0);
    shmem_ctx_session_start(other, 0, NULL, SHMEM_CTX_SESSION_TOTAL_OPS);
    shmem_ctx_long_atomic_inc(other, &word, right);
    shmem_ctx_destroy(other);
    shmem_ctx_destroy(SHMEM_CTX_DEFAULT);
    shmem_long_atomic_inc(&word, right);
    CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, npes, &config, -1, &team) == 0);
    config.num_contexts = 0;
    CHECK(shmem_team_get_config(team, -1, &config) == 0 && config.num_contexts == 3);
    settle();
    CHECK(word == 2 && !shmem_ptr(&word, npes) && !shmem_ptr(&word, -1));
}

int main(void) {
    shmem_finalize();
    CHECK(shmem_init_thread(99, NULL) == 0);
    begin();
    CHECK(powl(npes, me) >= 1);
    outside_an_active_set();
    alignments();
    misaligned_waits();
    private_buffers();
    unknown_hints();

    long *object = shmem_malloc(8);
    EACH(i, 3) shmem_finalize();
    shmem_quiet(), shmem_ctx_fence(ctx);
    shmem_free(object), shmem_ctx_destroy(ctx), shmem_team_destroy(reversed);
    /* The extra finalisation has not been counted against this initialisation. */
    begin();
    settle();
    return end();
}
