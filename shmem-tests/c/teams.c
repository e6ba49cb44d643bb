/* Teams, contexts, ordering, locks and threads. */
#include <pthread.h>
#include <shmemx.h>

#include "check.h"

static void the_predefined_teams_are_there(void) {
    const char *setting = getenv("SYMHEAP_PES_PER_HOST");
    int per_host = setting ? atoi(setting) : npes, first = me / per_host * per_host;
    CHECK(shmem_team_my_pe(SHMEM_TEAM_WORLD) == me && shmem_team_n_pes(SHMEM_TEAM_WORLD) == npes);
    CHECK(shmem_team_my_pe(SHMEM_TEAM_SHARED) == me - first);
    CHECK(shmem_team_n_pes(SHMEM_TEAM_SHARED) == (npes - first < per_host ? npes - first : per_host));
    CHECK(shmem_team_sync(SHMEM_TEAM_SHARED) == 0);
}

static void the_invalid_handles_are_answered(void) {
    shmem_team_t team = SHMEM_TEAM_WORLD, other = SHMEM_TEAM_WORLD;
    shmem_ctx_t context = SHMEM_CTX_DEFAULT;
    shmem_team_config_t config;
    CHECK(shmem_team_my_pe(SHMEM_TEAM_INVALID) == -1 && shmem_team_n_pes(SHMEM_TEAM_INVALID) == -1);
    CHECK(shmem_team_translate_pe(SHMEM_TEAM_INVALID, 0, SHMEM_TEAM_WORLD) == -1);
    CHECK(shmem_team_translate_pe(SHMEM_TEAM_WORLD, 0, SHMEM_TEAM_INVALID) == -1);
    CHECK(shmem_team_get_config(SHMEM_TEAM_INVALID, SHMEM_TEAM_NUM_CONTEXTS, &config) != 0);
    CHECK(shmem_team_split_strided(SHMEM_TEAM_INVALID, 0, 1, 1, NULL, 0, &team) != 0 && team == SHMEM_TEAM_INVALID);
    CHECK(shmem_team_split_2d(SHMEM_TEAM_INVALID, 1, NULL, 0, &team, NULL, 0, &other) != 0 && other == SHMEM_TEAM_INVALID);
    CHECK(shmem_team_create_ctx(SHMEM_TEAM_INVALID, 0, &context) != 0 && context == SHMEM_CTX_INVALID);
    team = SHMEM_TEAM_WORLD;
    CHECK(shmem_ctx_get_team(SHMEM_CTX_INVALID, &team) != 0 && team == SHMEM_TEAM_INVALID);
    shmem_team_destroy(SHMEM_TEAM_INVALID);
    shmem_ctx_destroy(SHMEM_CTX_INVALID);
    shmem_ctx_quiet(SHMEM_CTX_INVALID);
    shmem_ctx_fence(SHMEM_CTX_INVALID);
}

static void a_strided_split_takes_its_triplet(void) {
    shmem_team_t even;
    shmem_team_config_t config = {3}, found = {0};
    const int bad[][3] = {{0, 1, npes + 1}, {-1, 1, 1}, {npes, 1, 1}, {0, -1, 2}, {0, 1, 0}, {0, 1, -1}, {0, 0, 2}};
    EACH(i, sizeof bad / sizeof *bad) {
        CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, bad[i][0], bad[i][1], bad[i][2], NULL, 0, &even) != 0);
        CHECK(even == SHMEM_TEAM_INVALID);
    }
    CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, npes - 1, 0, 1, NULL, 0, &even) == 0);
    CHECK(shmem_team_n_pes(even) == (me == npes - 1 ? 1 : -1));
    shmem_team_destroy(even);

    CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 2, (npes + 1) / 2, &config, SHMEM_TEAM_NUM_CONTEXTS, &even) == 0);
    CHECK((even == SHMEM_TEAM_INVALID) == me % 2);
    if (me % 2) return;
    CHECK(shmem_team_my_pe(even) == me / 2 && shmem_team_n_pes(even) == (npes + 1) / 2);
    CHECK(shmem_team_get_config(even, SHMEM_TEAM_NUM_CONTEXTS, &found) == 0 && found.num_contexts == 3);
    CHECK(shmem_team_get_config(even, 0, NULL) == 0);
    EACH(pe, npes) CHECK(shmem_team_translate_pe(reversed, REVERSED(pe), even) == (pe % 2 ? -1 : pe / 2));
    CHECK(shmem_team_translate_pe(even, npes, reversed) == -1 && shmem_team_translate_pe(even, -1, reversed) == -1);
    shmem_team_destroy(even);
}

static void a_grid_has_rows_and_columns(int width) {
    shmem_team_t row, column;
    int x = me % width, y = me / width;
    EACH(i, 2) CHECK(shmem_team_split_2d(SHMEM_TEAM_WORLD, -i, NULL, 0, &row, NULL, 0, &column) != 0 && row == SHMEM_TEAM_INVALID);
    CHECK(shmem_team_split_2d(SHMEM_TEAM_WORLD, width, NULL, 0, &row, NULL, 0, &column) == 0);
    CHECK(shmem_team_my_pe(row) == x && shmem_team_my_pe(column) == y);
    CHECK(shmem_team_n_pes(row) == (npes - y * width < width ? npes - y * width : width));
    CHECK(shmem_team_n_pes(column) == (npes - x + width - 1) / width);
    CHECK(shmem_team_translate_pe(column, 0, SHMEM_TEAM_WORLD) == x);
    shmem_team_destroy(row);
    shmem_team_destroy(column);
}

static void contexts_know_their_team_and_complete_when_destroyed(void) {
    enum { MANY = 300 };
    static int words[MANY];
    shmem_ctx_t many[MANY];
    shmem_team_t team;
    shmem_ctx_session_config_t config = {1};
    const long options[] = {0, SHMEM_CTX_PRIVATE, SHMEM_CTX_SERIALIZED | SHMEM_CTX_NOSTORE};
    CHECK(shmem_ctx_get_team(SHMEM_CTX_DEFAULT, &team) == 0 && team == SHMEM_TEAM_WORLD);
    CHECK(shmem_ctx_get_team(ctx, &team) == 0 && team == reversed);
    EACH(i, MANY) {
        CHECK(shmem_ctx_create(options[i % 3], &many[i]) == 0);
        CHECK(shmem_ctx_get_team(many[i], &team) == 0 && team == SHMEM_TEAM_WORLD);
        shmem_ctx_session_start(many[i], SHMEM_CTX_SESSION_BATCH, &config, SHMEM_CTX_SESSION_TOTAL_OPS);
        shmem_ctx_int_p(many[i], &words[i], i + me, right);
        shmem_ctx_session_stop(many[i]);
    }
    EACH(i, MANY) shmem_ctx_destroy(many[i]);
    shmem_sync_all();
    EACH(i, MANY) CHECK(words[i] == i + left);
}

static void quiet_completes_and_fence_orders(void) {
    enum { WORDS = 1 << 15 };
    static long data[WORDS], source[WORDS], flag;
    int target = REVERSED(right);
    for (long round = 1; round <= 30; round++) {
        int form = round % 6;
        shmem_ctx_t c = form % 2 ? ctx : SHMEM_CTX_DEFAULT;
        EACH(i, WORDS) source[i] = round;
        shmem_ctx_long_put_nbi(c, data, source, WORDS, form % 2 ? target : right);
        if (form == 0) shmem_quiet();
        if (form == 1) shmem_ctx_quiet(ctx);
        if (form == 2) shmem_pe_quiet(&right, 1), shmem_pe_quiet(NULL, 0);
        if (form == 3) shmem_ctx_pe_quiet(ctx, &target, 1);
        if (form == 4) shmem_fence();
        if (form == 5) shmem_ctx_fence(ctx);
        if (form < 4) {
            shmem_sync_all();
        } else {
            shmem_ctx_long_p(c, &flag, round, form % 2 ? target : right);
            shmem_long_wait_until(&flag, SHMEM_CMP_EQ, round);
        }
        for (int i = WORDS - 1; i >= 0; i--) CHECK(data[i] == round);
        settle();
    }
}

static void a_lock_excludes_and_completes_its_holders_writes(void) {
    static long lock, count;
    EACH(i, 40) {
        if (i % 2) shmem_set_lock(&lock);
        else while (shmem_test_lock(&lock)) {}
        shmem_long_p(&count, shmem_long_g(&count, npes - 1) + 1, npes - 1);
        shmem_clear_lock(&lock);
    }
    settle();
    CHECK(shmem_long_g(&count, npes - 1) == 40 * npes);
    if (me == npes - 1) CHECK(shmem_test_lock(&lock) == 0);
    settle();
    if (me != npes - 1) CHECK(shmem_test_lock(&lock) == 1);
    settle();
    if (me == npes - 1) shmem_clear_lock(&lock);
}

/* Both halves have an object at the same address, and the odd half's holds no locks. */
static void a_lock_in_a_teams_object_stays_within_the_team(void) {
    enum { LOCKS = 8 };
    shmem_team_t row, half;
    CHECK(shmem_team_split_2d(SHMEM_TEAM_WORLD, 2, NULL, 0, &row, NULL, 0, &half) == 0);
    long *words = shmemx_calloc_on_team(half, LOCKS, sizeof(long));
    shmem_barrier_all();
    if (me % 2 == 0) EACH(i, LOCKS) shmem_set_lock(&words[i]), shmem_clear_lock(&words[i]);
    shmem_barrier_all();
    if (me % 2) EACH(i, LOCKS) CHECK(words[i] == 0);
    if (me == 0) EACH(i, LOCKS) CHECK(shmem_test_lock(&words[i]) == 0);
    shmem_barrier_all();
    if (me == 2) EACH(i, LOCKS) CHECK(shmem_test_lock(&words[i]) == 1);
    shmem_barrier_all();
    if (me == 0) EACH(i, LOCKS) shmem_clear_lock(&words[i]);
    shmemx_free_on_team(half, words);
    shmem_team_destroy(row);
    shmem_team_destroy(half);
}

enum { THREADS = 3, ROUNDS = 40 };
static shmem_team_t thread_teams[THREADS];
static long thread_total;

static void *work(void *argument) {
    static long sources[THREADS], sums[THREADS][2];
    intptr_t t = (intptr_t)argument;
    EACH(i, ROUNDS) {
        shmem_ctx_t own;
        CHECK(shmem_ctx_create(SHMEM_CTX_PRIVATE, &own) == 0);
        shmem_ctx_long_atomic_inc(own, &thread_total, right);
        shmem_long_atomic_inc(&thread_total, left);
        shmem_ctx_destroy(own);
        sources[t] = i + t;
        CHECK(shmem_long_sum_reduce(thread_teams[t], &sums[t][i % 2], &sources[t], 1) == 0);
        CHECK(sums[t][i % 2] == (i + t) * npes);
    }
    return NULL;
}

static void threads_communicate_and_run_collectives_at_once(void) {
    pthread_t threads[THREADS];
    EACH(t, THREADS) CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, npes, NULL, 0, &thread_teams[t]) == 0);
    EACH(t, THREADS) CHECK(pthread_create(&threads[t], NULL, work, (void *)(intptr_t)t) == 0);
    EACH(t, THREADS) pthread_join(threads[t], NULL);
    shmem_barrier_all();
    CHECK(thread_total == 2 * THREADS * ROUNDS);
}

int main(void) {
    begin();
    the_predefined_teams_are_there();
    the_invalid_handles_are_answered();
    a_strided_split_takes_its_triplet();
    a_grid_has_rows_and_columns(2);
    a_grid_has_rows_and_columns(npes + 3);
    contexts_know_their_team_and_complete_when_destroyed();
    quiet_completes_and_fence_orders();
    a_lock_excludes_and_completes_its_holders_writes();
    a_lock_in_a_teams_object_stays_within_the_team();
    threads_communicate_and_run_collectives_at_once();
    return end();
}
