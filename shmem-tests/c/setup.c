/* Initialisation, queries and the heap. Run with a heap of 64 MiB. */
#include <shmemx.h>

#include "check.h"

enum { MIB = 1 << 20 };

static int initialized(void) {
    int answer = -1;
    shmem_query_initialized(&answer);
    return answer;
}

static void the_library_names_itself(void) {
    int major, minor;
    char name[SHMEM_MAX_NAME_LEN];
    shmem_info_get_version(&major, &minor);
    shmem_info_get_name(name);
    CHECK(major == 1 && minor == 6 && major == SHMEM_MAJOR_VERSION && minor == SHMEM_MINOR_VERSION);
    CHECK(strcmp(name, SHMEM_VENDOR_STRING) == 0);
}

static void initialisation_nests(void) {
    int level = -1;
    long *x = shmem_calloc(1, sizeof(long));
    CHECK(shmem_init_thread(SHMEM_THREAD_FUNNELED, &level) == 0 && level >= SHMEM_THREAD_FUNNELED);
    shmem_query_thread(&level);
    CHECK(level == SHMEM_THREAD_MULTIPLE);
    shmem_pcontrol(2, "ignored");
    shmem_long_p(x, me + 1, right);
    shmem_finalize();
    CHECK(initialized() && *x == left + 1);
    shmem_free(x);
}

static void pointers_reach_exactly_the_pes_of_this_host(void) {
    static int global;
    int on_stack = 0, *heap = shmem_malloc(sizeof(int));
    global = *heap = me;
    settle();
    EACH(pe, npes) {
        int near = shmem_team_translate_pe(SHMEM_TEAM_WORLD, pe, SHMEM_TEAM_SHARED) >= 0;
        int *to_heap = shmem_ptr(heap, pe), *to_global = shmem_ptr(&global, pe);
        CHECK(near ? *to_heap == pe && *to_global == pe : !to_heap && !to_global);
        CHECK(shmem_team_ptr(reversed, heap, REVERSED(pe)) == to_heap);
        CHECK(shmem_pe_accessible(pe) && shmem_addr_accessible(heap, pe) && shmem_addr_accessible(&global, pe));
        CHECK(!shmem_addr_accessible(&on_stack, pe) && !shmem_ptr(&on_stack, pe));
    }
    CHECK(shmem_ptr(heap, me) == heap && shmem_ptr(&global, me) == &global);
    CHECK(!shmem_pe_accessible(-1) && !shmem_pe_accessible(npes) && !shmem_addr_accessible(heap, npes));
    CHECK(!shmem_team_ptr(SHMEM_TEAM_INVALID, heap, 0));
    shmem_free(heap);
}

static void objects_are_aligned_zeroed_and_symmetric(void) {
    CHECK(!shmem_malloc(0) && !shmem_calloc(0, 8) && !shmem_calloc(8, 0) && !shmem_align(64, 0));
    shmem_free(NULL);
    for (size_t size = 1; size < 8 * MIB; size *= 37) {
        char *dirty = shmem_malloc_with_hints(size, SHMEM_MALLOC_ATOMICS_REMOTE | SHMEM_MALLOC_SIGNAL_REMOTE);
        CHECK(dirty && (uintptr_t)dirty % _Alignof(max_align_t) == 0);
        memset(dirty, 1, size);
        shmem_free(dirty);
        char *clean = shmem_calloc(size, 1);
        shmem_char_p(&clean[size - 1], 'x', right);
        settle();
        EACH(i, size - 1) CHECK(clean[i] == 0);
        CHECK(clean[size - 1] == 'x');
        shmem_free(clean);
    }
    for (size_t alignment = sizeof(void *); alignment <= 2 * MIB; alignment *= 8) {
        void *x = shmem_align(alignment, 24);
        CHECK(x && (uintptr_t)x % alignment == 0);
        shmem_free(x);
    }
}

static void resizing_keeps_the_contents(void) {
    int *x = shmem_realloc(NULL, 100 * sizeof(int));
    EACH(i, 100) shmem_int_p(&x[i], i + me, right);
    x = shmem_realloc(x, 40 * MIB);
    EACH(i, 100) CHECK(x[i] == i + left);
    /* There is no room for both the old and the new object. */
    x = shmem_realloc(x, 30 * MIB);
    CHECK(x && !shmem_realloc(x, 100 * MIB));
    x = shmem_realloc(x, 10 * sizeof(int));
    EACH(i, 10) CHECK(shmem_int_g(&x[i], right) == i + me);
    CHECK(!shmem_realloc(x, 0));
}

static void exhaustion_gives_null_and_a_smaller_request_succeeds(void) {
    CHECK(!shmem_malloc(100 * MIB) && !shmem_malloc(SIZE_MAX) && !shmem_calloc(SIZE_MAX / 2 + 2, 2));
    EACH(i, 5) {
        void *x = shmem_malloc(48 * MIB);
        CHECK(x);
        shmem_free(x);
    }
}

static void a_team_allocates_without_the_others(void) {
    shmem_team_t half = SHMEM_TEAM_INVALID;
    int pes[64], n = 0;
    for (int pe = npes - 1; pe >= 0; pe--)
        if (pe % 2 == me % 2) pes[n++] = pe;
    CHECK(shmemx_team_from_pe_list(pes, n, &half) == 0);
    int rank = shmem_team_my_pe(half), next = pes[(rank + 1) % n];
    CHECK(shmem_team_n_pes(half) == n && pes[rank] == me);

    size_t count = me % 2 ? 1000 : 5 * MIB;
    long *a = shmemx_malloc_on_team(half, count * sizeof(long));
    long *b = me % 2 ? shmemx_calloc_on_team(half, 2, sizeof(long)) : NULL;
    long *c = shmemx_align_on_team(half, 8192, sizeof(long));
    long *all = shmem_malloc(sizeof(long));
    CHECK(a && all && c && (uintptr_t)c % 8192 == 0 && (!b || b[1] == 0));
    shmem_long_p(&a[count - 1], next, next);
    shmem_long_p(c, next + 100, next);
    shmem_long_p(all, right + 200, right);
    settle();
    CHECK(a[count - 1] == me && *c == me + 100 && *all == me + 200);
    shmemx_free_on_team(half, a);
    shmemx_free_on_team(half, b);
    shmemx_free_on_team(half, c);
    shmem_free(all);
    shmem_team_destroy(half);
}

static void the_heap_reports_what_is_taken_and_given_back(void) {
    size_t size, before, largest, now;
    shmemx_heap_query(&size, &before, &largest);
    CHECK(4 * MIB <= largest && largest <= before && before <= size);
    void *object = shmem_malloc(4 * MIB);
    shmemx_heap_query(NULL, &now, NULL);
    CHECK(now == before - 4 * MIB);
    shmem_free(object);
    if (me == 0) shmemx_heap_query(NULL, &now, NULL);
    CHECK(me != 0 || now == before);
}

int main(void) {
    CHECK(!initialized());
    the_library_names_itself();
    begin();
    CHECK(initialized() && npes <= 64);
    initialisation_nests();
    pointers_reach_exactly_the_pes_of_this_host();
    objects_are_aligned_zeroed_and_symmetric();
    resizing_keeps_the_contents();
    exhaustion_gives_null_and_a_smaller_request_succeeds();
    a_team_allocates_without_the_others();
    the_heap_reports_what_is_taken_and_given_back();

    /* The last finalisation releases what the program left allocated. */
    EACH(round, 3) {
        long *leaked = shmem_malloc(48 * MIB);
        CHECK(leaked);
        shmem_ctx_long_p(ctx, leaked, round, REVERSED(right));
        settle();
        CHECK(*leaked == round);
        shmem_finalize();
        CHECK(!initialized());
        begin();
    }
    return end();
}
