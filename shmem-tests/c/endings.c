/* The last instructions of threads and of PEs. The argument says which. */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

enum { THREADS = 1500 };
static long word, count;
static pthread_key_t key;

static void work_for(long millis) { nanosleep(&(struct timespec){millis / 1000, millis % 1000 * 1000000}, NULL); }

static long resident_kib(void) {
    long pages[2] = {0};
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fscanf(file, "%ld %ld", &pages[0], &pages[1]) == 2 && fclose(file) == 0);
    return pages[1] * (sysconf(_SC_PAGESIZE) / 1024);
}

static void last_words(void *turn) {
    if ((long)turn % 50 == 1) CHECK(shmem_long_g(&word, right) == (long)turn);
    shmem_long_atomic_inc(&count, right);
}

static void *put_and_end(void *turn) {
    pthread_setspecific(key, turn);
    shmem_fence();
    shmem_long_p(&word, (long)turn, right);
    return NULL;
}

/* Each thread's destructor sees the thread's put, and no thread leaves memory behind. */
static void threads(void) {
    long before = 0;
    CHECK(pthread_key_create(&key, last_words) == 0);
    for (long turn = 1; me == 0 && turn <= THREADS; turn++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, put_and_end, (void *)turn) == 0 && pthread_join(thread, NULL) == 0);
        if (turn == 100) before = resident_kib();
    }
    CHECK(me != 0 || resident_kib() - before < 16 * 1024);
    shmem_barrier_all();
    CHECK(count == (left == 0 ? THREADS : 0));
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
#define CASE(name) if (strcmp(argv[1], name) == 0)
    begin();
    CASE("threads") return threads(), end();
    CASE("twice") shmem_finalize(), begin();
    shmem_long_p(&word, 1, right);
    shmem_finalize();
    CHECK(word == 1);
    if (me != 0) {
        CASE("status") return 2;
        CASE("exec") execlp("true", "true", (char *)NULL);
        CASE("work") return 0;
        CASE("alone") return 0;
        _exit(0);
    }
    /* It outlasts the timeouts that the test sets. */
    work_for(strcmp(argv[1], "work") == 0 ? 5000 : 300);
    CASE("alone") shmem_init();
    puts("passed");
    return 0;
}
