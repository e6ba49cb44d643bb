/* A correct program for sanitizers and Valgrind, or with an argument one that has that fault. */
#include "check.h"
#include <pthread.h>
#ifdef UNDER_VALGRIND
#include <valgrind/memcheck.h>
#endif

enum { SIZE = 1 << 20, THREADS = 2 };
static long sums[THREADS];
static volatile long racy;
static void *volatile lost;

static void *communicate(void *sum) {
    EACH(i, 20) shmem_long_atomic_add(sum, 1, right);
    CHECK(shmem_long_atomic_fetch(sum, right) == 20);
    return NULL;
}

static void *race(void *unused) {
    racy++;
    return unused;
}

static void in_threads(void *(*work)(void *)) {
    pthread_t threads[THREADS];
    EACH(i, THREADS) CHECK(pthread_create(&threads[i], NULL, work, &sums[i]) == 0);
    EACH(i, THREADS) CHECK(pthread_join(threads[i], NULL) == 0);
}

#ifdef UNDER_VALGRIND
static long shared_kib(void) {
    char line[256];
    long kib = -1;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status)) sscanf(line, "RssShmem: %ld", &kib);
    CHECK(fclose(status) == 0 && kib >= 0);
    return kib;
}
#endif

int main(int argc, char **argv) {
    const char *fault = argc > 1 ? argv[1] : "";
    begin();
    char *out = shmem_malloc(SIZE), *in = shmem_malloc(SIZE), *back = malloc(SIZE);
    memset(out, me + 1, SIZE);
    shmem_putmem(in, out, SIZE, right);
    shmem_barrier_all();
    in = shmem_realloc(in, 3 * SIZE);
    shmem_getmem(back, in, SIZE, right);
    CHECK(in[SIZE - 1] == left + 1 && memcmp(back, out, SIZE) == 0);
    free(back);
    /* To Valgrind, a block that only a symmetric object points to is not lost. */
    void **holder = shmem_malloc(sizeof *holder);
    *holder = malloc(24);
    shmem_free(shmem_malloc(300 * SIZE));
#ifdef UNDER_VALGRIND
    VALGRIND_DO_QUICK_LEAK_CHECK;
    CHECK(shared_kib() < 150 << 10);
#else
    free(*holder);
#endif
    in_threads(communicate);

    if (strcmp(fault, "race") == 0) in_threads(race);
    if (strcmp(fault, "leak") == 0) EACH(i, 10) lost = malloc(1234);
    end();
}
