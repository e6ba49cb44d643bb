/* PE 1 of 3 finalises while others wait. The argument says for what; only "slow" is correct. */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <shmemx.h>
#include <time.h>

#include "check.h"

static long flag, lock, sync_words[SHMEM_SYNC_SIZE];

/* Takes long enough for a waiting PE to ask what the others are doing. */
static void compute(void) { nanosleep(&(struct timespec){0, 400000000}, NULL); }

static void *raise_flag(void *pe) {
    compute();
    shmem_long_atomic_set(&flag, 1, (int)(intptr_t)pe);
    return NULL;
}

static void await_flag(void) {
    shmem_long_wait_until(&flag, SHMEM_CMP_EQ, 1);
    flag = 0;
}

static void restart(void) {
    shmem_finalize();
    begin();
}

/* PE 0 waits for PE 2, while PE 1 finalises and serves its memory. */
static void wait_for_one_that_still_runs(void) {
    if (me == 2) raise_flag((void *)0);
    if (me == 0) await_flag();
    if (me == 0) CHECK(shmem_long_g(&flag, 1) == 0);
    restart();
}

static void slow(void) {
    pthread_t thread;
    wait_for_one_that_still_runs();

    /* PE 1's finalisation is over, so it can be waited for again. */
    if (me == 1) compute();
    if (me != 2) shmem_barrier(0, 0, 2, sync_words);

    /* A PE's own thread ends its wait. */
    if (me == 0) {
        CHECK(pthread_create(&thread, NULL, raise_flag, (void *)0) == 0);
        await_flag();
        pthread_join(thread, NULL);
    }
    restart();

    /* A finalisation that is not the last leaves the other threads at work. */
    shmem_init();
    if (me == 1) CHECK(pthread_create(&thread, NULL, raise_flag, (void *)0) == 0);
    if (me == 0) await_flag();
    shmem_finalize();
    if (me == 1) pthread_join(thread, NULL);

    /* PE 1 has released one lock, freed another while it held it, and keeps one that nobody wants. */
    long *freed = shmem_calloc(1, sizeof(long));
    if (me == 1) shmem_set_lock(freed), shmem_set_lock(&lock), shmem_clear_lock(&lock);
    shmem_free(freed);
    long *fresh = shmem_calloc(2, sizeof(long));
    if (me == 1) shmem_set_lock(&fresh[1]);
    if (me == 2) shmem_set_lock(&lock), shmem_set_lock(fresh);
    shmem_barrier_all();
    if (me == 2) compute(), shmem_clear_lock(&lock), compute(), shmem_clear_lock(fresh);
    if (me == 0) shmem_set_lock(&lock), shmem_set_lock(fresh);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
#define CASE(name) if (strcmp(argv[1], name) == 0)
    begin();
    CASE("slow") slow();
    CASE("team") if (me != 1) shmem_team_sync(reversed);
    CASE("active-set") if (me == 0) shmem_barrier(0, 0, 2, sync_words);
    CASE("flag") if (me == 0) fprintf(stderr, "flag at %p\n", (void *)&flag), await_flag();
    CASE("again") {
        wait_for_one_that_still_runs();
        if (me != 1) shmem_team_sync(reversed);
    }
    if (strncmp(argv[1], "lock", 4) == 0) {
        if (me == 1) shmem_set_lock(&lock);
        shmem_barrier_all();
        if (me != 1) shmem_set_lock(&lock);
        CASE("lock-and-exit") return 0;
    }
    return end();
}
