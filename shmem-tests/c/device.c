/* Device memory in the ordinary routines and on streams. With an argument, it makes that mistake. */
#include "check.h"
#include <dlfcn.h>
#include <shmemx.h>

#define LEN 3000
#define MAX_PES 8
#define DRIVER(name, ...) ((int (*)(__VA_ARGS__))(size_t)dlsym(dlopen("libcuda.so.1", RTLD_NOW), name))

static int host[MAX_PES * LEN], seen[MAX_PES * LEN];

static int *fetched(const int *object, int count) {
    shmem_int_get(seen, object, count, me);
    return seen;
}

static void transfers(int *a, int *b, uint64_t *signal, int *private) {
    int mine[LEN];
    fetched(a, LEN);
    EACH(i, LEN) CHECK(seen[i] == 0);
    EACH(i, LEN) mine[i] = me + i;
    shmem_barrier_all();
    shmem_int_put_signal(a, mine, LEN, signal, 1, SHMEM_SIGNAL_ADD, right);
    CHECK(shmem_signal_wait_until(signal, SHMEM_CMP_GE, 1) == 1 && shmem_signal_fetch(signal) == 1);
    shmem_int_get(private, a, LEN, me);
    shmem_int_put_nbi(host, private, LEN, left);
    shmem_ctx_int_iput(ctx, b, a, 2, 3, LEN / 3, REVERSED(left));
    shmem_int_p(b + 1, 77, left);
    settle();
    EACH(i, LEN) CHECK(host[i] == me + i);
    CHECK(shmem_int_g(b + 1, right) == 77);
    shmem_int_iget(seen, b + 2 * (LEN / 3 - 1), 1, -2, LEN / 3, right);
    EACH(i, LEN / 3) CHECK(seen[i] == right + 3 * (LEN / 3 - 1 - i));
    CHECK(shmem_addr_accessible(a, right) && shmem_ptr(a, me) == a);
    shmem_barrier_all();
}

static void collectives(int *a, int *b, int *private) {
    EACH(i, npes * LEN) host[i] = me + i;
    shmem_int_put(a, host, npes * LEN, me);
    shmem_int_broadcast(reversed, b, a, LEN, 0);
    CHECK(fetched(b, LEN)[LEN - 1] == npes - 1 + LEN - 1);
    shmem_int_sum_reduce(SHMEM_TEAM_WORLD, b, a, LEN);
    CHECK(fetched(b, LEN)[5] == 5 * npes + npes * (npes - 1) / 2);
    shmem_int32_or_reduce(SHMEM_TEAM_WORLD, b, b, LEN);
    CHECK(fetched(b, LEN)[5] == 5 * npes + npes * (npes - 1) / 2);
    shmem_int_fcollect(SHMEM_TEAM_WORLD, b, host, LEN);
    fetched(b, npes * LEN);
    EACH(i, npes * LEN) CHECK(seen[i] == i / LEN + i % LEN);
    shmem_int_alltoall(SHMEM_TEAM_WORLD, b, a, LEN);
    fetched(b, npes * LEN);
    EACH(i, npes * LEN) CHECK(seen[i] == i / LEN + me * LEN + i % LEN);
    shmem_int_sum_inscan(SHMEM_TEAM_WORLD, b, a, 1);
    CHECK(fetched(b, 1)[0] == me * (me + 1) / 2);
    shmem_int_collect(SHMEM_TEAM_WORLD, b, a + 9, me == npes - 1);
    CHECK(fetched(b, 1)[0] == npes - 1 + 9);
    shmem_int_alltoalls(SHMEM_TEAM_WORLD, b, a, 2, 3, 1);
    CHECK(fetched(b, 2 * npes)[2 * (npes - 1)] == npes - 1 + 3 * me);
    shmem_int_max_reduce(SHMEM_TEAM_WORLD, private, a, 1);
    shmem_int_min_reduce(SHMEM_TEAM_WORLD, host, private, 1);
    CHECK(host[0] == npes - 1);
}

/* `a` and `b` have room for any type. The last PE's elements are 3, and the others' 1. */
#define EVERY_FORM(T, N)                                                                                    \
    {                                                                                                       \
        T mine[MAX_PES], got[3 + 3 * MAX_PES], *from = (T *)a, *to = (T *)b, *all = to + 3, lowest = npes > 1 ? 1 : 3; \
        EACH(i, npes) mine[i] = me == npes - 1 ? 3 : 1;                                                     \
        shmemx_##N##_put_on_stream(from, mine, 1, me, stream);                                              \
        shmemx_##N##_put_signal_on_stream(from, mine, npes, signal, 1, SHMEM_SIGNAL_ADD, me, stream);       \
        shmemx_##N##_sum_reduce_on_stream(reversed, to, from, 1, stream);                                   \
        shmemx_##N##_min_reduce_on_stream(reversed, to + 1, from, 1, stream);                               \
        shmemx_##N##_max_reduce_on_stream(reversed, to + 2, from, 1, stream);                               \
        shmemx_##N##_fcollect_on_stream(reversed, all, from, 1, stream);                                    \
        shmemx_##N##_alltoall_on_stream(reversed, all + npes, from, 1, stream);                             \
        shmemx_##N##_broadcast_on_stream(reversed, all + 2 * npes, from, npes, 0, stream);                  \
        shmemx_##N##_get_on_stream(got, to, 3 + 3 * npes, me, stream);                                      \
        CHECK(got[0] == (T)(npes + 2) && got[1] == lowest && got[2] == 3);                                  \
        EACH(i, 3 * npes) CHECK(got[3 + i] == (i % npes == 0 || i >= 2 * npes ? 3 : 1));                    \
    }

static void every_form(int *a, int *b, uint64_t *signal, shmemx_stream_t stream) {
    RMA_TYPES(ONE_FORM, EVERY_FORM)
#define COMPLEX_SUM(T, N)                                                        \
    {                                                                            \
        T one = 1;                                                               \
        shmemx_##N##_sum_reduce_on_stream(reversed, (T *)b, &one, 1, stream);    \
        shmemx_getmem_on_stream(&one, b, sizeof one, me, stream);                \
        CHECK(one == npes);                                                      \
    }
    COMPLEX_TYPES(ONE_FORM, COMPLEX_SUM)
    shmemx_putmem_on_stream(a, "abcdefgh", 4, me, stream);
    shmemx_putmem_signal_on_stream(a + 1, "efgh", 4, signal, 0, SHMEM_SIGNAL_SET, me, stream);
    shmemx_signal_op_on_stream(signal, 2, SHMEM_SIGNAL_ADD, me, stream);
    shmemx_alltoallmem_on_stream(SHMEM_TEAM_WORLD, b, a, 1, stream);
    shmemx_fcollectmem_on_stream(SHMEM_TEAM_WORLD, a, b, 1, stream);
    shmemx_getmem_on_stream(seen, a, npes, me, stream);
    CHECK(!memcmp(seen, "abcdefgh", npes) && shmem_signal_fetch(signal) == 2);
}

static void streams(int *a, int *b, uint64_t *signal) {
    shmemx_stream_t stream;
    shmemx_bases_t bases;
    CHECK(DRIVER("cuStreamCreate", shmemx_stream_t *, unsigned)(&stream, 1) == 0);
    CHECK(shmemx_team_device_bases(reversed, &bases) == 0 && bases.my_pe == REVERSED(me));
    shmemx_barrier_all_on_stream(stream);
    shmemx_int_put_signal_on_stream(b, a, LEN, signal, 5, SHMEM_SIGNAL_SET, right, stream);
    shmemx_signal_wait_until_on_stream(signal, SHMEM_CMP_EQ, 5, stream);
    shmemx_int_max_reduce_on_stream(SHMEM_TEAM_WORLD, b + LEN, b, 2, stream);
    shmemx_broadcastmem_on_stream(SHMEM_TEAM_WORLD, b + LEN + 2, b, sizeof(int), 0, stream);
    shmemx_int_fcollect_on_stream(SHMEM_TEAM_WORLD, a, b, 1, stream);
    shmemx_int_alltoall_on_stream(SHMEM_TEAM_WORLD, b + LEN + 3, a, 1, stream);
    shmemx_quiet_on_stream(stream);
    shmemx_barrier_on_stream(reversed, stream);
    shmemx_int_get_on_stream(seen, b + LEN, 3 + npes, right, stream);
    CHECK(seen[0] == npes - 1 && seen[1] == npes && seen[2] == npes - 1 && seen[2 + npes] == me);
    shmem_barrier_all();
    every_form(a, b, signal, stream);
}

int main(int argc, char **argv) {
    const char *mistake = argc > 1 ? argv[1] : "";
    begin();
    CHECK(!dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD));
    int *a = shmemx_malloc_device(sizeof host), *private;
    if (!a) return puts("no memory"), end();
    int *b = shmemx_malloc_device_on_team(reversed, sizeof host);
    uint64_t *signal = shmemx_malloc_device(8);
    CHECK(DRIVER("cuMemAlloc_v2", int **, size_t)(&private, sizeof host) == 0);
    if (!strcmp(mistake, "atomic")) shmem_int_atomic_inc(a, right);
    if (!strcmp(mistake, "wait")) shmem_int_wait_until(a, SHMEM_CMP_EQ, 0);
    if (!strcmp(mistake, "fetch")) shmem_int_atomic_fetch_nbi(private, host, right);
    if (!strcmp(mistake, "private")) shmem_int_p(private, 1, right);
    if (!strcmp(mistake, "realloc")) shmem_realloc(a, 1);
    if (!strcmp(mistake, "beyond")) shmem_putmem(signal, host, 9, right);
    transfers(a, b, signal, private);
    collectives(a, b, private);
    streams(a, b, signal);
    shmem_free(a), shmemx_free_on_team(reversed, b);
    return end();
}
