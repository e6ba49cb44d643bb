/* The C interface's cases for growth.rs, which runs them.
 *
 * `growth CASE N` prints the seconds that N repetitions take. With no arguments it lists each case
 * with its N and its number of PEs. */
#define _POSIX_C_SOURCE 200809L
#include <shmemx.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHECK(condition)                                                  \
    do {                                                                  \
        if (!(condition)) {                                               \
            fprintf(stderr, "line %d: %s is false\n", __LINE__, #condition); \
            exit(1);                                                      \
        }                                                                 \
    } while (0)
#define EACH(i) for (int i = 0; i < n; i++)

static int n;
/* The numbers below n in a random order, which is the same on every PE. */
static int *shuffled;
static long **objects;
static shmem_team_t *teams;
static shmem_ctx_t *contexts;

static void make_team(int i) {
    CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, shmem_n_pes(), NULL, 0, &teams[i]) == 0);
}

static void free_in_any_order(void) {
    EACH(i) CHECK(objects[i] = shmem_malloc(64 + (size_t)shuffled[i] % 7 * 64));
    EACH(i) shmem_free(objects[shuffled[i]]);
}

/* Each object leaves a hole that is long enough for the next, but misaligned. */
static void aligned(void) { EACH(i) CHECK(shmem_align(128, 64)); }

static void aligned_among_holes(void) {
    EACH(i) CHECK(objects[i] = shmem_malloc(64 + (size_t)shuffled[i] % 7 * 64));
    EACH(i) if (i % 2) shmem_free(objects[shuffled[i]]);
    EACH(i) CHECK(shmem_align((size_t)128 << i % 6, 64 + (size_t)i % 11 * 64));
}

static void reallocate(void) {
    EACH(i) CHECK(objects[i] = shmem_malloc(64));
    EACH(i) CHECK(objects[shuffled[i]] = shmem_realloc(objects[shuffled[i]], 256));
}

static void teams_in_any_order(void) {
    EACH(i) make_team(i);
    EACH(i) shmem_team_destroy(teams[shuffled[i]]);
    EACH(i) make_team(0), shmem_team_destroy(teams[0]);
}

static void teams_with_contexts(void) {
    EACH(i) make_team(i);
    EACH(i) CHECK(shmem_team_create_ctx(teams[i], 0, &contexts[i]) == 0);
    EACH(i) shmem_team_destroy(teams[i]);
    EACH(i) make_team(0), shmem_team_destroy(teams[0]);
}

static void teams_with_objects(void) {
    EACH(i) make_team(i);
    EACH(i) CHECK(objects[i] = shmemx_malloc_on_team(teams[i], 64));
    EACH(i) shmem_free(shmem_malloc(1 << 20));
    EACH(i) shmemx_free_on_team(teams[shuffled[i]], objects[shuffled[i]]);
}

static void contexts_in_any_order(void) {
    static long counter;
    EACH(i) CHECK(shmem_ctx_create(0, &contexts[i]) == 0);
    EACH(i) shmem_ctx_long_atomic_inc(contexts[i], &counter, shmem_n_pes() - 1);
    EACH(i) shmem_ctx_destroy(contexts[shuffled[i]]);
}

static void active_sets_among_teams(void) {
    static long sync_words[SHMEM_SYNC_SIZE];
    EACH(i) make_team(i);
    EACH(i) shmem_barrier(shmem_my_pe(), 0, 1, sync_words);
}

static void locks_of_teams(void) {
    make_team(0);
    EACH(i) CHECK(objects[i] = shmemx_calloc_on_team(teams[0], 1, sizeof(long)));
    EACH(i) shmem_set_lock(objects[i]);
    EACH(i) shmem_clear_lock(objects[shuffled[i]]);
}

static void finalize_everything(void) {
    EACH(i) make_team(i);
    EACH(i) CHECK(shmem_team_create_ctx(teams[i], 0, &contexts[i]) == 0);
    EACH(i) CHECK(shmemx_malloc_on_team(teams[shuffled[i]], 64));
    shmem_finalize();
    shmem_init();
}

#define CASE(run, n, pes) {#run, run, n, pes}
static const struct {
    const char *name;
    void (*run)(void);
    int n, pes;
} cases[] = {
    CASE(free_in_any_order, 2000, 1),
    CASE(aligned, 2000, 1),
    CASE(aligned_among_holes, 2000, 1),
    CASE(reallocate, 2000, 1),
    CASE(teams_in_any_order, 2000, 1),
    CASE(teams_with_contexts, 2000, 1),
    CASE(teams_with_objects, 2000, 1),
    CASE(contexts_in_any_order, 2000, 1),
    CASE(active_sets_among_teams, 2000, 2),
    CASE(locks_of_teams, 2000, 1),
    CASE(finalize_everything, 2000, 1),
};

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void measure(void (*run)(void)) {
    CHECK(shuffled = calloc((size_t)n, sizeof *shuffled));
    CHECK(objects = calloc((size_t)n, sizeof *objects));
    CHECK(teams = calloc((size_t)n, sizeof *teams));
    CHECK(contexts = calloc((size_t)n, sizeof *contexts));
    EACH(i) {
        const int other = rand() % (i + 1);
        shuffled[i] = shuffled[other], shuffled[other] = i;
    }
    shmem_init();
    const double start = now();
    run();
    shmem_barrier_all();
    if (shmem_my_pe() == 0) printf("%.9f\n", now() - start);
    shmem_finalize();
}

int main(int argc, char **argv) {
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        if (argc == 1) printf("%s %d %d\n", cases[i].name, cases[i].n, cases[i].pes);
        if (argc == 3 && strcmp(argv[1], cases[i].name) == 0 && (n = atoi(argv[2])) > 0) measure(cases[i].run);
    }
    if (argc == 1 || n > 0) return 0;
    fputs("usage: growth [CASE N]\n", stderr);
    return 2;
}
