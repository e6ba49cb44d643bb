/* Global and static variables are symmetric, and otherwise behave as they always did. */
#define _DEFAULT_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { HUGE = 1 << 30 };
long initialised[4096] = {[0] = 11, [4095] = 12};
long written_early, forked_flag;
static char huge[HUGE];
static const int constants[] = {3, 1, 4};
static const char *const relocated[] = {"pointer"};

static atomic_long spins;
static atomic_int stop;

/* Counts in a global and in a local while the library starts. */
static void *spin(void *count) {
    for (; !stop; spins++) ++*(long *)count;
    return NULL;
}

static void mark_child(void) { forked_flag = 1; }

static void a_child_gets_its_own_copy(void) {
    int status, go[2];
    char byte = 0;
    CHECK(pipe(go) == 0);
    written_early = 5;
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        CHECK(read(go[0], &byte, 1) == 1);
        CHECK(written_early == 5 && forked_flag == 1 && huge[HUGE / 2] == 7 && initialised[0] == 11);
        written_early = initialised[0] = huge[HUGE / 4] = 99;
        if (fork() == 0) _exit(written_early == 99 ? 0 : 1);
        CHECK(wait(&status) > 0 && status == 0);
        exit(0);
    }
    written_early = 6;
    CHECK(write(go[1], &byte, 1) == 1 && waitpid(child, &status, 0) == child && status == 0);
    CHECK(written_early == 6 && forked_flag == 0 && initialised[0] == 11 && huge[HUGE / 4] == 0);
    CHECK(WEXITSTATUS(system("exit 3")) == 3);
    settle();
    CHECK(shmem_long_g(&written_early, right) == 6);
}

int main(int argc, char **argv) {
    int with_thread = argc > 1 && strcmp(argv[1], "thread") == 0;
    pthread_t thread;
    long count = 0;
    written_early = 13, huge[HUGE / 2] = 7;
    pthread_atfork(NULL, NULL, mark_child);
    if (with_thread) {
        CHECK(pthread_create(&thread, NULL, spin, &count) == 0);
        while (!spins) {}
    }
    begin();
    stop = 1;
    if (with_thread) CHECK(pthread_join(thread, NULL) == 0 && spins == count);

    CHECK(shmem_long_g(&initialised[0], right) == 11 && shmem_long_g(&initialised[4095], right) == 12);
    CHECK(shmem_long_g(&written_early, right) == 13 && shmem_char_g(&huge[HUGE / 2], right) == 7);
    shmem_char_p(&huge[HUGE - 1], (char)(me + 1), right);
    shmem_long_atomic_add(&initialised[1], me + 1, right);
    settle();
    CHECK(huge[HUGE - 1] == left + 1 && initialised[1] == left + 1);

    static int sum[3];
    int got[3];
    shmem_int_get(got, constants, 3, right);
    shmem_int_sum_reduce(SHMEM_TEAM_WORLD, sum, constants, 3);
    CHECK(got[2] == 4 && sum[2] == 4 * npes && shmem_int_g(&constants[1], right) == 1);
    CHECK(shmem_addr_accessible(constants, right) && strcmp(relocated[0], "pointer") == 0);

    a_child_gets_its_own_copy();

    /* Neither start-up nor the fork has filled the unused gigabyte. */
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0 && usage.ru_maxrss < HUGE / 2 / 1024);
    return end();
}
