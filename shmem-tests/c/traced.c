/* Calls that a timeline is to name, each with its line. */
#include "check.h"
#include <shmemx.h>

static long words[1024];

static void step(void) {
    shmem_long_put(words, words, 1024, right);
    EACH(i, 50) shmem_long_atomic_inc(words, right);
    shmem_barrier_all();
}

int main(void) {
    begin();
    shmemx_span_begin("a \"step\"");
    step();
    shmemx_span_end();
    return end();
}
