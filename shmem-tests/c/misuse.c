/* Does the thing that its argument names. Most are mistakes that must end the job. */
#include <shmemx.h>

#include "check.h"

static long global[4], sync_words[SHMEM_SYNC_SIZE];
static const long constant = 1;

int main(int argc, char **argv) {
    CHECK(argc >= 2);
#define ALL(name) if (strcmp(argv[1], name) == 0)
#define ONE(name) ALL(name) if (me == 1)
    long local[16] = {0};
    ALL("before-init") shmem_long_p(global, 1, 0);
    ALL("malloc-before-init") shmem_malloc(8);
    begin();
    long *heap = shmem_malloc(4 * sizeof(long));
    shmem_team_t team;

    ONE("stack") shmem_long_p(local, 1, 0);
    ONE("null-source") shmem_long_put(heap, NULL, 2, 0);
    ONE("constant") shmem_long_p((long *)&constant, 1, 0);
    ONE("pe-too-large") shmem_long_get(local, heap, 1, npes);
    ONE("pe-negative") shmem_long_atomic_inc(global, -1);
    ONE("pe-outside-team") shmem_ctx_long_g(ctx, heap, npes);
    ONE("past-heap") shmem_putmem(heap, local, (size_t)1 << 50, 0);
    ONE("past-globals") shmem_getmem(local, global, 1 << 30, 0);
    ONE("overflow") shmem_long_put(heap, local, SIZE_MAX / 8 + 2, 0);
    ONE("stride-past-heap") shmem_long_iput(heap, local, (ptrdiff_t)1 << 45, 1, 2, 0);
    ONE("misaligned") shmem_long_atomic_add((long *)((char *)heap + 1), 1, 0);
    ONE("bad-comparison") shmem_long_wait_until(global, 77, 0);
    ONE("bad-signal") shmem_putmem_signal(heap, local, 8, (uint64_t *)global, 1, 77, 0);
    ONE("wait-on-stack") shmem_long_wait_until(local, SHMEM_CMP_EQ, 1);
    ONE("invalid-context") shmem_ctx_long_p(SHMEM_CTX_INVALID, heap, 1, 0);
    ONE("destroyed-context") shmem_ctx_destroy(ctx), shmem_ctx_long_p(ctx, heap, 1, 0);
    ONE("invalid-team") shmem_team_sync(SHMEM_TEAM_INVALID);
    ONE("destroy-world") shmem_team_destroy(SHMEM_TEAM_WORLD);
    ONE("free-inside") shmem_free(heap + 1);
    ONE("free-on-other-team") shmemx_free_on_team(reversed, heap);
    ONE("active-set-too-large") shmem_barrier(1, 1, npes, sync_words);
    ONE("bad-root") shmem_long_broadcast(SHMEM_TEAM_WORLD, heap, global, 1, npes);
    ONE("bad-alignment") shmem_align(24, 8);
    ONE("reduce-to-stack") shmem_long_sum_reduce(SHMEM_TEAM_WORLD, local, global, 1);
    ONE("reduce-to-null") shmem_long_sum_reduce(SHMEM_TEAM_WORLD, NULL, global, 1);
    ONE("reduce-to-constant") shmem_long_sum_reduce(SHMEM_TEAM_WORLD, (long *)&constant, global, 1);
    ONE("reduce-past-heap") shmem_long_sum_reduce(SHMEM_TEAM_WORLD, heap, heap, (size_t)1 << 40);
    ONE("list-without-caller") shmemx_team_from_pe_list((int[]){0}, 1, &team);
    ONE("past-object") shmem_long_put(heap + 1, local, 4, 0);
    ALL("destroyed-team") {
        shmem_team_destroy(reversed);
        if (me == 1) shmem_team_sync(reversed);
    }
    ALL("double-free") {
        shmem_free(heap);
        if (me == 1) shmem_free(heap);
    }
    ALL("use-after-free") {
        shmem_free(heap);
        if (me == 1) shmem_long_p(heap, 1, 0);
    }
    ALL("after-finalize") {
        shmem_finalize();
        if (me == 1) shmem_long_g(global, 0);
        return 0;
    }
    ALL("skipped-barrier") if (me != 1) shmem_barrier_all();
    ALL("different-roots") shmem_long_broadcast(SHMEM_TEAM_WORLD, heap, global, 1, me == 1);
    ALL("different-reductions") (me == 1 ? shmem_long_max_reduce : shmem_long_sum_reduce)(SHMEM_TEAM_WORLD, heap, global, 1);
    ALL("different-objects") {
        long *other = shmem_malloc(8);
        shmem_free(me == 1 ? other : heap);
    }
    ALL("unequal-sizes") {
        long *x = shmem_malloc(me == 1 ? 16 : 8), *big = shmem_calloc(me == 1 ? 4096 : 1, 8), *next = shmem_calloc(1, 8);
        shmem_long_p(&x[1], 5, right);
        EACH(i, 4096) shmem_long_p(&big[i], 6, right);
        settle();
        CHECK(x[1] == 5 && big[4095] == 6 && *next == 0);
    }
    ALL("exhaustion") CHECK(!shmem_malloc((size_t)1 << 45));
    ALL("global-exit") {
        printf("PE %d was here\n", me);
        shmem_barrier_all();
        if (me == 1) shmem_global_exit(atoi(argv[2]));
        shmem_barrier_all();
    }
    return end();
}
