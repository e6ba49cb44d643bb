/* A profiler replaces routines, and reaches the library through their shifted names. */
#include <pshmem.h>
#include <pshmemx.h>

#include "check.h"

static int puts_seen, barriers_seen, level_seen;

void shmem_long_p(long *dest, long value, int pe) { puts_seen++, pshmem_long_p(dest, value, pe); }
void shmem_longdouble_p(long double *dest, long double value, int pe) { puts_seen++, pshmem_longdouble_p(dest, value, pe); }
void shmem_barrier_all(void) { barriers_seen++, pshmem_barrier_all(); }
void shmem_pcontrol(int level, ...) { level_seen = level; }

int main(void) {
    static long word;
    static long double real;
    begin();
    shmem_p(&word, me + 1L, right);
    shmem_longdouble_p(&real, me + 0.5L, right);
    shmem_pcontrol(2);
    shmem_free(shmem_malloc(8));
    shmem_barrier_all();
    CHECK(word == left + 1 && real == left + 0.5L);
    /* The library's own barriers do not go through the profiler. */
    CHECK(puts_seen == 2 && barriers_seen == 1 && level_seen == 2);
    return end();
}
