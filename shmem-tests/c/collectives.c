/* Collectives on a team, of every type, in every form. Also compiled as C++. */
#include "check.h"

enum { MAX_PES = 8, LEN = 6 * MAX_PES + 1, UNTOUCHED = 127 };
/* This PE's number in `reversed`. */
static int rank;

static int value(int pe, int i) { return (pe * 17 + i) % 120; }

#define FRESH(T) EACH(i, LEN) source[i] = (T)value(rank, i), dest[i] = UNTOUCHED; shmem_sync_all()

#define MOVES(T, N, CALL)                                                                   \
    static void moves_##N##_##CALL(void) {                                                  \
        static T source[LEN], dest[LEN];                                                    \
        int at = 0;                                                                         \
        FRESH(T);                                                                           \
        CHECK(CALL(N, broadcast, reversed, dest, source, 3, npes / 3) == 0);                \
        EACH(i, 4) CHECK(dest[i] == (T)(i < 3 ? value(npes / 3, i) : UNTOUCHED));           \
        FRESH(T);                                                                           \
        CHECK(CALL(N, collect, reversed, dest, source, rank % 3) == 0);                     \
        EACH(pe, npes) EACH(i, pe % 3) CHECK(dest[at++] == (T)value(pe, i));                \
        CHECK(dest[at] == UNTOUCHED);                                                       \
        FRESH(T);                                                                           \
        CHECK(CALL(N, fcollect, reversed, dest, source, 2) == 0);                           \
        EACH(i, 2 * npes) CHECK(dest[i] == (T)value(i / 2, i % 2));                         \
        CHECK(dest[2 * npes] == UNTOUCHED);                                                 \
        FRESH(T);                                                                           \
        CHECK(CALL(N, alltoall, reversed, dest, source, 2) == 0);                           \
        EACH(i, 2 * npes) CHECK(dest[i] == (T)value(i / 2, 2 * rank + i % 2));              \
        CHECK(dest[2 * npes] == UNTOUCHED);                                                 \
        FRESH(T);                                                                           \
        CHECK(CALL(N, alltoalls, reversed, dest, source, 2, 3, 2) == 0);                    \
        EACH(i, 2 * npes) CHECK(dest[2 * i] == (T)value(i / 2, 3 * (2 * rank + i % 2)));    \
        EACH(i, 2 * npes) CHECK(dest[2 * i + 1] == UNTOUCHED);                              \
    }
RMA_TYPES(BOTH_FORMS, MOVES)
#define AS_BYTES(N, name, ...) shmem_##name##mem(__VA_ARGS__)
MOVES(char, mem, AS_BYTES)

/* Small operands, so that no product overflows a char. Negative ones show the wrong signedness. */
static int operand(int pe, int i) { return pe == i ? -3 : pe < 3 ? pe + i % 2 + 1 : 1; }

/* Checks `name` over the first `count` members against `step`, which combines `a` and `b`. */
#define FOLD(T, N, CALL, name, count, unit, step)                                    \
    EACH(i, 3) source[i] = (T)operand(rank, i) * unit, dest[i] = UNTOUCHED;          \
    shmem_sync_all();                                                                \
    CHECK(CALL(N, name, reversed, dest, source, 2) == 0);                            \
    EACH(i, 2) {                                                                     \
        T a = count ? (T)operand(0, i) * unit : 0;                                   \
        for (int pe = 1; pe < count; pe++) {                                         \
            T b = (T)operand(pe, i) * unit;                                          \
            a = (T)(step);                                                           \
        }                                                                            \
        CHECK(dest[i] == a);                                                         \
    }                                                                                \
    CHECK(dest[2] == (T)UNTOUCHED);

#define ARITHMETIC_WITH(T, N, CALL, unit)                      \
    static void arithmetic_##N##_##CALL(void) {                \
        static T source[3], dest[3];                           \
        FOLD(T, N, CALL, sum_reduce, npes, unit, a + b)        \
        FOLD(T, N, CALL, prod_reduce, npes, unit, a * b)       \
        FOLD(T, N, CALL, sum_inscan, rank + 1, unit, a + b)    \
        FOLD(T, N, CALL, sum_exscan, rank, unit, a + b)        \
    }
#define ARITHMETIC(T, N, CALL) ARITHMETIC_WITH(T, N, CALL, 1)
#define COMPLEX(T, N, CALL) ARITHMETIC_WITH(T, N, CALL, (T)one_plus_two_i())
#define ORDERED(T, N, CALL)                                     \
    static void ordered_##N##_##CALL(void) {                    \
        static T source[3], dest[3];                            \
        FOLD(T, N, CALL, max_reduce, npes, 1, a > b ? a : b)    \
        FOLD(T, N, CALL, min_reduce, npes, 1, a < b ? a : b)    \
    }
#define BITWISE(T, N, CALL)                             \
    static void bitwise_##N##_##CALL(void) {            \
        static T source[3], dest[3];                    \
        FOLD(T, N, CALL, and_reduce, npes, 1, a & b)    \
        FOLD(T, N, CALL, or_reduce, npes, 1, a | b)     \
        FOLD(T, N, CALL, xor_reduce, npes, 1, a ^ b)    \
    }

static complex_double one_plus_two_i(void) {
    const double parts[2] = {1, 2};
    complex_double z;
    memcpy(&z, parts, sizeof z);
    return z;
}

RMA_TYPES(BOTH_FORMS, ARITHMETIC)
COMPLEX_TYPES(BOTH_FORMS, COMPLEX)
RMA_TYPES(BOTH_FORMS, ORDERED)
BITWISE_REDUCE_TYPES(BOTH_FORMS, BITWISE)
OLD_INTEGER_TYPES(BOTH_FORMS, BITWISE)

static void source_and_destination_may_be_one_buffer(int n) {
    long *x = (long *)shmem_malloc(npes * n * sizeof(long));
#define REFILL(count) EACH(i, count) x[i] = i + 1000 * me; shmem_sync_all()
    REFILL(n);
    shmem_long_sum_reduce(SHMEM_TEAM_WORLD, x, x, n);
    EACH(i, n) CHECK(x[i] == (long)i * npes + 500 * npes * (npes - 1));
    REFILL(n);
    shmem_long_sum_inscan(SHMEM_TEAM_WORLD, x, x, n);
    EACH(i, n) CHECK(x[i] == (long)i * (me + 1) + 500 * me * (me + 1));
    REFILL(n);
    shmem_long_sum_exscan(SHMEM_TEAM_WORLD, x, x, n);
    EACH(i, n) CHECK(x[i] == (long)i * me + 500 * me * (me - 1));
    REFILL(n);
    shmem_long_broadcast(SHMEM_TEAM_WORLD, x, x, n, npes - 1);
    EACH(i, n) CHECK(x[i] == i + 1000 * (npes - 1));
    REFILL(n);
    shmem_long_fcollect(SHMEM_TEAM_WORLD, x, x, n);
    EACH(i, npes * n) CHECK(x[i] == i % n + 1000 * (i / n));
    REFILL(npes * n);
    shmem_long_fcollect(SHMEM_TEAM_WORLD, x, x + me * n, n);
    EACH(i, npes * n) CHECK(x[i] == i + 1000 * (i / n));
    REFILL(n);
    shmem_long_collect(SHMEM_TEAM_WORLD, x, x, n);
    EACH(i, npes * n) CHECK(x[i] == i % n + 1000 * (i / n));
    REFILL(npes * n);
    shmem_long_alltoall(SHMEM_TEAM_WORLD, x, x, n);
    EACH(i, npes * n) CHECK(x[i] == me * n + i % n + 1000 * (i / n));
    int half = n / 2;
    REFILL(npes * n);
    shmem_long_alltoalls(SHMEM_TEAM_WORLD, x, x, 2, 2, half);
    EACH(i, npes * half) CHECK(x[2 * i] == 2 * (me * half + i % half) + 1000 * (i / half));
    EACH(i, npes * half) CHECK(x[2 * i + 1] == 2 * i + 1 + 1000 * me);
    shmem_free(x);
}

static void empty_collectives_ignore_their_addresses(void) {
    CHECK(shmem_int_broadcast(reversed, NULL, NULL, 0, 0) == 0);
    CHECK(shmem_int_collect(reversed, NULL, NULL, 0) == 0);
    CHECK(shmem_int_fcollect(reversed, NULL, NULL, 0) == 0);
    CHECK(shmem_int_alltoall(reversed, NULL, NULL, 0) == 0);
    CHECK(shmem_int_alltoalls(reversed, NULL, NULL, 1, 1, 0) == 0);
    CHECK(shmem_int_sum_reduce(reversed, NULL, NULL, 0) == 0);
    CHECK(shmem_int_sum_exscan(reversed, NULL, NULL, 0) == 0);
}

static void nobody_leaves_a_sync_before_all_have_come(void) {
    static int arrived[3];
    EACH(form, 3) {
        shmem_int_atomic_fetch_inc(&arrived[form], 0);
        if (form == 0) shmem_sync_all();
        if (form == 1) CHECK(shmem_team_sync(reversed) == 0);
        if (form == 2) CHECK(shmem_sync(reversed) == 0);
        CHECK(shmem_int_atomic_fetch(&arrived[form], 0) == npes);
    }
}

int main(void) {
    begin();
    CHECK(npes <= MAX_PES);
    rank = REVERSED(me);
#define RUN(T, N, CALL) moves_##N##_##CALL(), arithmetic_##N##_##CALL(), ordered_##N##_##CALL();
    RMA_TYPES(BOTH_FORMS, RUN)
#define RUN_COMPLEX(T, N, CALL) arithmetic_##N##_##CALL();
    COMPLEX_TYPES(BOTH_FORMS, RUN_COMPLEX)
#define RUN_BITWISE(T, N, CALL) bitwise_##N##_##CALL();
    BITWISE_REDUCE_TYPES(BOTH_FORMS, RUN_BITWISE)
    OLD_INTEGER_TYPES(BOTH_FORMS, RUN_BITWISE)
    moves_mem_AS_BYTES();
    source_and_destination_may_be_one_buffer(3);
    source_and_destination_may_be_one_buffer(40001);
    empty_collectives_ignore_their_addresses();
    nobody_leaves_a_sync_before_all_have_come();
    return end();
}
