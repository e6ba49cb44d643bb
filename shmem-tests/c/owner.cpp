// Objects that are older than shmem_init communicate in their destructors. The argument says who
// finalises: the "object", a "function" that is a destructor too, or "nobody".
#include <cstdio>
#include <cstring>
#include <shmem.h>

static const char *who;
static long one = 1, total, from_left, *heap;

static void communicate_and_finalize(const char *as) {
    if (std::strcmp(who, "object") == 0 && std::strcmp(as, "function") == 0) {
        shmem_barrier_all();
        shmem_free(heap);
        return;
    }
    const int me = shmem_my_pe(), n = shmem_n_pes();
    shmem_long_p(&from_left, me, (me + 1) % n);
    shmem_barrier_all();
    shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &total, &one, 1);
    if (total == n && from_left == (me + n - 1) % n) std::printf("the %s communicated\n", as);
    if (std::strcmp(who, as) == 0) shmem_finalize();
}

static struct Owner {
    ~Owner() { communicate_and_finalize("object"); }
} owner;

__attribute__((destructor)) static void last() { communicate_and_finalize("function"); }

int main(int, char **argv) {
    who = argv[1];
    shmem_init();
    heap = static_cast<long *>(shmem_malloc(sizeof *heap));
}
