/* Every function of rofi.h, on any number of PEs. The arguments are the lists for rofi_init. */

#include <complex.h>
#include <pthread.h>
#include <rofi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(holds) \
    ((holds) ? (void)0 : (fprintf(stderr, "PE %u, line %d: %s\n", me, __LINE__, #holds), exit(1)))
#define OK(call) CHECK((call) == 0)
#define REFUSED(call) CHECK((call) == -1)

enum { LONG = 300001 };
static unsigned me, n, next, before;

static void *region(size_t size) {
    void *start;
    OK(rofi_alloc(size, 0, &start));
    return start;
}

static unsigned char byte_of(unsigned pe, size_t index) {
    return (unsigned char)(pe * 37 + index * 7 + index / 251);
}

static void fill(unsigned char *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) bytes[i] = byte_of(me, i);
}

static int is_from(unsigned pe, const unsigned char *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (bytes[i] != byte_of(pe, i)) return 0;
    return 1;
}

static void transfers_are_complete_after_a_wait_or_at_once(void) {
    static unsigned char mine[LONG], got[LONG];
    const size_t sizes[] = {1, 300, 9000, LONG};
    fill(mine, LONG);
    for (int round = 0; round < 8; round++) {
        size_t size = sizes[round / 2];
        int blocking = round % 2;
        unsigned char *target = region(size + 1);
        for (size_t i = 0; i <= size; i++) CHECK(target[i] == 0);
        CHECK(size < 4096 || (uintptr_t)target % 4096 == 0);
        rofi_barrier();
        OK((blocking ? rofi_iput : rofi_put)(target, mine, size, next, 0));
        if (!blocking) OK(rofi_wait());
        OK(rofi_send(next, mine, 1, 0));
        OK(rofi_recv(got, 1, 0));
        CHECK(is_from(before, target, size) && target[size] == 0);
        memset(got, 0xee, size);
        OK((blocking ? rofi_iget : rofi_get)(got, target, size, next, 0));
        if (!blocking) OK(rofi_wait());
        CHECK(is_from(me, got, size));
        OK(rofi_release(target));
    }
    volatile int *flag = region(sizeof *flag);
    int one = 1;
    OK(rofi_put((void *)flag, &one, sizeof one, next, 0));
    while (!*flag) OK(rofi_flush());
    rofi_barrier();
}

static void a_receive_takes_any_source(void) {
    static unsigned char bytes[LONG];
    unsigned seen = 0;
    if (me > 0) {
        fill(bytes, LONG);
        OK(rofi_send(0, bytes, LONG, 0));
    }
    for (unsigned i = 1; me == 0 && i < n; i++) {
        REFUSED(rofi_recv(bytes, 10, 0));
        OK(rofi_recv(bytes, LONG, 0));
        CHECK(is_from(bytes[0] / 37, bytes, LONG));
        seen |= 1u << bytes[0] / 37;
    }
    CHECK(me > 0 || seen == (1u << n) - 2);
    rofi_barrier();
}

static void addresses_translate_both_ways(void) {
    void **table = region(100 * sizeof *table), *theirs;
    table[7] = &table[7];
    rofi_barrier();
    for (unsigned pe = 0; pe < n; pe++) {
        OK(rofi_iget(&theirs, &table[7], sizeof theirs, pe, 0));
        CHECK(rofi_get_remote_addr(&table[7], pe) == theirs);
        CHECK(rofi_get_local_addr_from_remote_addr(theirs, pe) == &table[7]);
    }
    CHECK(!rofi_get_remote_addr(&theirs, 0) && !rofi_get_remote_addr(table, n));
    CHECK(!rofi_get_local_addr_from_remote_addr(&theirs, 0));
    OK(rofi_release(table));
}

static void only_the_listed_pes_allocate_and_release_waits_for_nobody(void) {
    uint64_t pes[64], count = 0;
    for (unsigned pe = me % 2; pe < n; pe += 2) pes[count++] = pe;
    if (me >= 2) pes[0] = pes[count - 1], pes[count - 1] = me % 2;
    unsigned partner = me + 2 < n ? me + 2 : me % 2, got;
    /* The odd PEs make fewer calls, and 20 rounds outgrow the heap unless regions are reused. */
    for (int round = me % 2 ? 17 : 0; round < 20; round++) {
        unsigned *mine;
        OK(rofi_sub_alloc(4 << 20, 0, (void **)&mine, pes, count));
        OK(rofi_iput(mine + 5, &me, sizeof me, partner, 0));
        OK(rofi_iget(&got, mine + 5, sizeof got, partner, 0));
        CHECK(got == me);
        if (n > 1 && round == 19) {
            REFUSED(rofi_put(mine, &me, sizeof me, !(me % 2), 0));
            CHECK(!rofi_get_remote_addr(mine, !(me % 2)));
        }
        OK(rofi_sub_release(mine, pes, count));
    }
    char *passed_on = region(1), token = 0;
    if (me > 0) OK(rofi_recv(&token, 1, 0));
    OK(rofi_release(passed_on));
    if (next > 0) OK(rofi_send(next, &token, 1, 0));
    rofi_barrier();
}

/* What each operation leaves in the targets {4, 6, 0}, given the operands and comparands below. */
static const int TARGETS[3] = {4, 6, 0}, VALUES[3] = {5, 0, 3}, COMPARE[3] = {4, 7, -1};
static const int AFTER[19][3] = {
    [ROFI_ATOMIC_OP_MIN] = {4, 0, 0},      [ROFI_ATOMIC_OP_MAX] = {5, 6, 3},
    [ROFI_ATOMIC_OP_SUM] = {9, 6, 3},      [ROFI_ATOMIC_OP_PROD] = {20, 0, 0},
    [ROFI_ATOMIC_OP_LOR] = {1, 1, 1},      [ROFI_ATOMIC_OP_LAND] = {1, 0, 0},
    [ROFI_ATOMIC_OP_BOR] = {5, 6, 3},      [ROFI_ATOMIC_OP_BAND] = {4, 0, 0},
    [ROFI_ATOMIC_OP_LXOR] = {0, 1, 1},     [ROFI_ATOMIC_OP_BXOR] = {1, 6, 3},
    [ROFI_ATOMIC_OP_READ] = {4, 6, 0},     [ROFI_ATOMIC_OP_CSWAP] = {5, 6, 0},
    [ROFI_ATOMIC_OP_CSWAP_NE] = {4, 0, 3}, [ROFI_ATOMIC_OP_CSWAP_LE] = {5, 6, 3},
    [ROFI_ATOMIC_OP_CSWAP_LT] = {4, 6, 3}, [ROFI_ATOMIC_OP_CSWAP_GE] = {5, 0, 0},
    [ROFI_ATOMIC_OP_CSWAP_GT] = {4, 0, 0}, [ROFI_ATOMIC_OP_MSWAP] = {4, 0, 3},
    [ROFI_ATOMIC_OP_WRITE] = {5, 0, 3},
};

/* An unsigned -1 is above the third target, so the ordered swaps do the opposite there. */
static int after(int op, int i, int is_unsigned) {
    int is_ordered = op >= ROFI_ATOMIC_OP_CSWAP_LE && op <= ROFI_ATOMIC_OP_CSWAP_GT;
    return is_unsigned && is_ordered && i == 2 ? 3 - AFTER[op][i] : AFTER[op][i];
}

#define TRY_ALL(T, code, is_unsigned, expected_pairs)                                            \
    do {                                                                                         \
        int pairs = 0;                                                                           \
        for (int op = 0; op < 19; op++)                                                          \
            for (int form = 0; form < 3; form++) {                                               \
                T start[3], values[3], compare[3], old[3] = {0}, now[3];                         \
                if (queries[form](code, op) != 0) continue;                                      \
                for (int i = 0; i < 3; i++)                                                      \
                    start[i] = (T)TARGETS[i], values[i] = (T)VALUES[i], compare[i] = (T)COMPARE[i]; \
                const T *operands = op == ROFI_ATOMIC_OP_READ ? NULL : values;                   \
                OK(rofi_iput(target, start, sizeof start, next, 0));                             \
                OK(form == 0   ? rofi_atomic_op(target, values, 3, code, op, next)               \
                   : form == 1 ? rofi_atomic_fetch(target, operands, old, 3, code, op, next)     \
                               : rofi_compare_atomic(target, values, compare, old, 3, code, op, next)); \
                OK(rofi_wait());                                                                 \
                CHECK(form == 0 || memcmp(old, start, sizeof old) == 0);                         \
                OK(rofi_iget(now, target, sizeof now, next, 0));                                 \
                for (int i = 0; i < 3; i++) CHECK(now[i] == (T)after(op, i, is_unsigned));       \
                pairs++;                                                                         \
            }                                                                                    \
        CHECK(pairs == expected_pairs);                                                          \
    } while (0)

static void every_atomic_that_a_query_admits_has_its_meaning(void) {
    int (*queries[])(rofi_datatype_t, rofi_atomic_op_t) = {
        rofi_query_atomic, rofi_query_fetch_atomic, rofi_query_compare_atomic};
    void *target = region(64);
    CHECK(rofi_has_atomics() == 1);
    TRY_ALL(int8_t, ROFI_DATATYPE_INT8, 0, 30);
    TRY_ALL(uint8_t, ROFI_DATATYPE_UINT8, 1, 30);
    TRY_ALL(int16_t, ROFI_DATATYPE_INT16, 0, 30);
    TRY_ALL(uint16_t, ROFI_DATATYPE_UINT16, 1, 30);
    TRY_ALL(int32_t, ROFI_DATATYPE_INT32, 0, 30);
    TRY_ALL(uint32_t, ROFI_DATATYPE_UINT32, 1, 30);
    TRY_ALL(int64_t, ROFI_DATATYPE_INT64, 0, 30);
    TRY_ALL(uint64_t, ROFI_DATATYPE_UINT64, 1, 30);
    TRY_ALL(float, ROFI_DATATYPE_FLOAT, 0, 23);
    TRY_ALL(double, ROFI_DATATYPE_DOUBLE, 0, 23);
    TRY_ALL(float complex, ROFI_DATATYPE_FLOAT_COMPLEX, 0, 15);
    TRY_ALL(double complex, ROFI_DATATYPE_DOUBLE_COMPLEX, 0, 15);
    REFUSED(rofi_query_atomic(12, ROFI_ATOMIC_OP_SUM));
    REFUSED(rofi_query_fetch_atomic(ROFI_DATATYPE_INT8, 19));
}

/* More regions than a thread remembers. */
static uint32_t *counters[6];

static void *count(void *unused) {
    uint32_t one = 1;
    for (int i = 0; i < 600; i++)
        OK(rofi_atomic_op(counters[i % 6], &one, 1, ROFI_DATATYPE_UINT32, ROFI_ATOMIC_OP_SUM, 0));
    return unused;
}

static void a_barrier_completes_the_atomics_of_all_threads(void) {
    pthread_t threads[3];
    for (int i = 0; i < 6; i++) counters[i] = region(sizeof **counters);
    for (int i = 0; i < 3; i++) OK(pthread_create(&threads[i], NULL, count, NULL));
    for (int i = 0; i < 3; i++) OK(pthread_join(threads[i], NULL));
    rofi_barrier();
    for (int i = 0; i < 6; i++) CHECK(*counters[i] == (me == 0 ? 300 * n : 0));
}

static void bad_arguments_are_refused(void) {
    char *small = region(64), local[128] = {0};
    void *none = local;
    uint64_t twice[] = {me, me}, unknown[] = {n};
    REFUSED(rofi_alloc((size_t)1 << 40, 0, &none));
    CHECK(none == NULL);
    REFUSED(rofi_alloc(0, 0, &none));
    REFUSED(rofi_alloc(8, 0, NULL));
    REFUSED(rofi_sub_alloc(8, 0, &none, twice, 2));
    REFUSED(rofi_sub_alloc(8, 0, &none, unknown, 1));
    REFUSED(rofi_sub_alloc(8, 0, &none, twice, 0));
    REFUSED(rofi_put(local, local, 8, 0, 0));
    REFUSED(rofi_iput(small, NULL, 8, 0, 0));
    REFUSED(rofi_get(local, small + 60, 5, 0, 0));
    REFUSED(rofi_iget(local, small, 8, n, 0));
    REFUSED(rofi_iget(local, small, 0, 0, 0));
    REFUSED(rofi_send(n, local, 1, 0));
    REFUSED(rofi_recv(NULL, 1, 0));
    REFUSED(rofi_atomic_op(small, local, 1, ROFI_DATATYPE_FLOAT, ROFI_ATOMIC_OP_BXOR, 0));
    REFUSED(rofi_atomic_op(small + 2, local, 1, ROFI_DATATYPE_INT32, ROFI_ATOMIC_OP_SUM, 0));
    REFUSED(rofi_atomic_op(small, local, (size_t)1 << 62, ROFI_DATATYPE_INT32, ROFI_ATOMIC_OP_SUM, 0));
    REFUSED(rofi_atomic_fetch(small, local, NULL, 1, ROFI_DATATYPE_INT8, ROFI_ATOMIC_OP_SUM, 0));
    REFUSED(rofi_compare_atomic(small, local, NULL, local, 1, ROFI_DATATYPE_INT8, ROFI_ATOMIC_OP_CSWAP, 0));
    REFUSED(rofi_release(small + 1));
    OK(rofi_release(small));
    REFUSED(rofi_release(small));
    REFUSED(rofi_put(small, local, 8, 0, 0));
}

int main(int argc, char **argv) {
    REFUSED(rofi_wait());
    OK(rofi_init(argc > 1 ? argv[1] : NULL, argc > 2 ? argv[2] : NULL));
    me = rofi_get_id(), n = rofi_get_size();
    next = (me + 1) % n, before = (me + n - 1) % n;
    if (argc == 1) {
        transfers_are_complete_after_a_wait_or_at_once();
        a_receive_takes_any_source();
        addresses_translate_both_ways();
        only_the_listed_pes_allocate_and_release_waits_for_nobody();
        every_atomic_that_a_query_admits_has_its_meaning();
        bad_arguments_are_refused();
    }
    a_barrier_completes_the_atomics_of_all_threads();
    OK(rofi_finit());
    REFUSED(rofi_flush());
    REFUSED(rofi_init(NULL, NULL));
    puts("passed");
    return 0;
}
