/* The barrier of 4 threads in one process, as a yardstick for PEs that share their cores with other
 * programs. harness.h has the usage. */
#include "harness.h"
#include <pthread.h>

enum { THREADS = 4 };
static pthread_barrier_t everyone;

static void synchronise(void) {}
static double largest(double value) { return value; }
static void reset(void) {}

RUN(barrier) { EACH pthread_barrier_wait(&everyone); }

/* The other threads follow until the process exits. */
static void *follow(void *unused) {
    for (;;) pthread_barrier_wait(&everyone);
    return unused;
}

int main(int argc, char **argv) {
    require(argc > 1, "the sweep needs a cell");
    npes = 1;
    pthread_barrier_init(&everyone, NULL, THREADS);
    for (int i = 1; i < THREADS; i++)
        require(pthread_create(&(pthread_t){0}, NULL, follow, NULL) == 0, "cannot start a thread");
    run_cells(argv + 1, (struct operation[]){{"barrier", barrier}, {NULL}}, NULL);
    return 0;
}
