/* A PE in awkward surroundings. The argument says which. */
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "check.h"

/* While this is set, the thread is "inside" malloc, and entering it again never returns. */
static _Thread_local volatile sig_atomic_t in_malloc;
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);

void *malloc(size_t size) {
    while (in_malloc) pause();
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size) {
    while (in_malloc) pause();
    return __libc_calloc(count, size);
}

static void make_a_mistake(int signal) {
    static long word;
    (void)signal;
    shmem_long_p(&word, 1, -1);
}

static sem_t stdout_is_locked;

static void *hold_stdout(void *unused) {
    flockfile(stdout);
    sem_post(&stdout_is_locked);
    for (;;) pause();
    return unused;
}

/* Runs `handler` with every signal blocked, as if it had interrupted malloc. */
static void interrupt_malloc(void (*handler)(int)) {
    struct sigaction action = {.sa_handler = handler};
    sigfillset(&action.sa_mask);
    sigaction(SIGALRM, &action, NULL);
    in_malloc = 1;
    raise(SIGALRM);
}

int main(int argc, char **argv) {
    static long arrived;
    CHECK(argc == 2);
    const char *what = argv[1];
    /* The launcher, which has no rank, needs more. */
    if (!strcmp(what, "few-descriptors") && getenv("PMI_RANK")) {
        struct rlimit limit;
        CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
        limit.rlim_cur = 16;
        CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    }
    begin();
    if (!strcmp(what, "closed-streams")) {
        long *zeros = shmem_calloc(512, sizeof *zeros);
        CHECK(getchar() == EOF && puts("unseen") >= 0 && fflush(stdout) == 0);
        EACH(i, 512) CHECK(zeros[i] == 0);
    } else if (me == 1 && !strcmp(what, "mistake-in-malloc")) {
        printf("buffered");
        interrupt_malloc(make_a_mistake);
    } else if (me == 1 && !strcmp(what, "mistake-in-stdio")) {
        pthread_t thread;
        CHECK(sem_init(&stdout_is_locked, 0, 0) == 0);
        CHECK(pthread_create(&thread, NULL, hold_stdout, NULL) == 0);
        while (sem_wait(&stdout_is_locked) != 0) continue;
        interrupt_malloc(make_a_mistake);
    }
    shmem_long_atomic_fetch_inc(&arrived, 0);
    settle();
    if (me == 0 && arrived == npes) fputs("passed\n", stderr);
    shmem_finalize();
}
