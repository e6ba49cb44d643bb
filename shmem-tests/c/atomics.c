/* Atomic operations of every type, in every form. Also compiled as C++.
 *
 * Each operation has a word to itself. The words start at values that depend on their PE, and the
 * last one, which no operation names, shows a write of the wrong width.
 */
#include "check.h"
#include <shmemx.h>

#define WORDS(T, n)                        \
    static T w[n + 1];                     \
    const T theirs = (T)(right % 8 * 16 + 12), mine = (T)(me % 8 * 16 + 12); \
    EACH(i, n + 1) w[i] = mine;            \
    settle()

#define EXTENDED(T, N, CALL)                                              \
    static void extended_##N##_##CALL(void) {                             \
        T fetched[2];                                                     \
        WORDS(T, 4);                                                      \
        CHECK(CALL(N, atomic_fetch, (const T *)&w[0]) == theirs);         \
        CALL(N, atomic_fetch_nbi, &fetched[0], &w[0]);                    \
        CALL(N, atomic_set, &w[1], (T)2.5);                               \
        CHECK(CALL(N, atomic_swap, &w[2], (T)-3) == theirs);              \
        CALL(N, atomic_swap_nbi, &fetched[1], &w[3], (T)4);               \
        settle();                                                         \
        CHECK(fetched[0] == theirs && fetched[1] == theirs);              \
        CHECK(w[0] == mine && w[1] == (T)2.5 && w[2] == (T)-3 && w[3] == 4 && w[4] == mine); \
    }

#define STANDARD(T, N, CALL)                                                        \
    static void standard_##N##_##CALL(void) {                                       \
        T fetched[4];                                                               \
        WORDS(T, 10);                                                               \
        CHECK(CALL(N, atomic_compare_swap, &w[0], theirs, (T)-1) == theirs);        \
        CHECK(CALL(N, atomic_compare_swap, &w[1], (T)1, (T)2) == theirs);           \
        CALL(N, atomic_compare_swap_nbi, &fetched[0], &w[2], theirs, (T)3);         \
        CALL(N, atomic_compare_swap_nbi, &fetched[1], &w[3], (T)1, (T)3);           \
        CHECK(CALL(N, atomic_fetch_inc, &w[4]) == theirs);                          \
        CALL(N, atomic_fetch_inc_nbi, &fetched[2], &w[5]);                          \
        CALL(N, atomic_inc, &w[6]);                                                 \
        CHECK(CALL(N, atomic_fetch_add, &w[7], (T)5) == theirs);                    \
        CALL(N, atomic_fetch_add_nbi, &fetched[3], &w[8], (T)6);                    \
        CALL(N, atomic_add, &w[9], (T)-7);                                          \
        settle();                                                                   \
        EACH(i, 4) CHECK(fetched[i] == theirs);                                     \
        CHECK(w[0] == (T)-1 && w[1] == mine && w[2] == 3 && w[3] == mine);          \
        CHECK(w[4] == mine + 1 && w[5] == mine + 1 && w[6] == mine + 1);            \
        CHECK(w[7] == mine + 5 && w[8] == mine + 6 && w[9] == mine - 7 && w[10] == mine); \
    }

#define BITWISE(T, N, CALL)                                          \
    static void bitwise_##N##_##CALL(void) {                         \
        T fetched[3];                                                \
        WORDS(T, 9);                                                 \
        CALL(N, atomic_and, &w[0], (T)10);                           \
        CHECK(CALL(N, atomic_fetch_and, &w[1], (T)10) == theirs);    \
        CALL(N, atomic_fetch_and_nbi, &fetched[0], &w[2], (T)10);    \
        CALL(N, atomic_or, &w[3], (T)10);                            \
        CHECK(CALL(N, atomic_fetch_or, &w[4], (T)10) == theirs);     \
        CALL(N, atomic_fetch_or_nbi, &fetched[1], &w[5], (T)10);     \
        CALL(N, atomic_xor, &w[6], (T)10);                           \
        CHECK(CALL(N, atomic_fetch_xor, &w[7], (T)10) == theirs);    \
        CALL(N, atomic_fetch_xor_nbi, &fetched[2], &w[8], (T)10);    \
        settle();                                                    \
        EACH(i, 3) CHECK(fetched[i] == theirs && w[i] == (mine & 10)); \
        EACH(i, 3) CHECK(w[3 + i] == (mine | 10) && w[6 + i] == (mine ^ 10)); \
        CHECK(w[9] == mine);                                         \
    }

#define OLD_EXTENDED(T, N, CALL)                            \
    static void old_extended_##N##_##CALL(void) {           \
        WORDS(T, 3);                                        \
        CHECK(CALL(N, fetch, &w[0]) == theirs);             \
        CALL(N, set, &w[1], (T)2.5);                        \
        CHECK(CALL(N, swap, &w[2], (T)3) == theirs);        \
        settle();                                           \
        CHECK(w[0] == mine && w[1] == (T)2.5 && w[2] == 3 && w[3] == mine); \
    }

#define OLD_STANDARD(T, N, CALL)                               \
    static void old_standard_##N##_##CALL(void) {              \
        WORDS(T, 5);                                           \
        CHECK(CALL(N, cswap, &w[0], theirs, (T)1) == theirs);  \
        CHECK(CALL(N, finc, &w[1]) == theirs);                 \
        CALL(N, inc, &w[2]);                                   \
        CHECK(CALL(N, fadd, &w[3], (T)5) == theirs);           \
        CALL(N, add, &w[4], (T)6);                             \
        settle();                                              \
        CHECK(w[0] == 1 && w[1] == mine + 1 && w[2] == mine + 1); \
        CHECK(w[3] == mine + 5 && w[4] == mine + 6 && w[5] == mine); \
    }

#define OLD_FORMS(X, T, N) X(T, N, TYPED) X(T, N, GENERIC)
#define EVERYTHING(EXTENDED, STANDARD, BITWISE, OLD_EXTENDED, OLD_STANDARD)               \
    AMO_TYPES(ALL_FORMS, EXTENDED) FLOAT_AMO_TYPES(ALL_FORMS, EXTENDED)                   \
    AMO_TYPES(ALL_FORMS, STANDARD) BITWISE_AMO_TYPES(ALL_FORMS, BITWISE)                  \
    PLAIN_TYPES(ALL_FORMS, BITWISE)                                                       \
    AMO_TYPES(OLD_FORMS, OLD_EXTENDED)     FLOAT_AMO_TYPES(OLD_FORMS, OLD_EXTENDED)       \
    AMO_TYPES(OLD_FORMS, OLD_STANDARD)
EVERYTHING(EXTENDED, STANDARD, BITWISE, OLD_EXTENDED, OLD_STANDARD)

static void the_untyped_swap_takes_a_long(void) {
    WORDS(long, 1);
    CHECK((shmem_swap)(&w[0], 7, right) == theirs);
    settle();
    CHECK(w[0] == 7 && w[1] == mine);
}

static void all_pes_add_to_one_word_exactly(void) {
    static long total;
    EACH(i, 300) {
        long seen = 0, found;
        shmem_long_atomic_add(&total, 1, 0);
        while ((found = shmem_long_atomic_compare_swap(&total, seen, seen + 1, 0)) != seen) seen = found;
    }
    settle();
    CHECK(shmem_long_atomic_fetch(&total, 0) == 600 * npes);
}

#define ADD_FLOATS(T)                                                                   \
    static void all_pes_add_to_one_##T(void) {                                          \
        static T total, own;                                                            \
        EACH(i, 100) {                                                                  \
            shmemx_##T##_atomic_add(&total, (T)0.25, 0);                                \
            shmemx_ctx_##T##_atomic_add(ctx, &total, (T)0.5, REVERSED(0));              \
        }                                                                               \
        CHECK(shmemx_##T##_atomic_fetch_add(&own, (T)1.5, right) == 0);                 \
        CHECK(shmemx_ctx_##T##_atomic_fetch_add(ctx, &own, -4, REVERSED(right)) == 1.5); \
        settle();                                                                       \
        CHECK(own == -2.5 && shmem_##T##_atomic_fetch(&total, 0) == 75 * npes);         \
    }
ADD_FLOATS(float)
ADD_FLOATS(double)

int main(void) {
    begin();
#define RUN_EXTENDED(T, N, CALL) extended_##N##_##CALL();
#define RUN_STANDARD(T, N, CALL) standard_##N##_##CALL();
#define RUN_BITWISE(T, N, CALL) bitwise_##N##_##CALL();
#define RUN_OLD_EXTENDED(T, N, CALL) old_extended_##N##_##CALL();
#define RUN_OLD_STANDARD(T, N, CALL) old_standard_##N##_##CALL();
    EVERYTHING(RUN_EXTENDED, RUN_STANDARD, RUN_BITWISE, RUN_OLD_EXTENDED, RUN_OLD_STANDARD)
    the_untyped_swap_takes_a_long();
    all_pes_add_to_one_word_exactly();
    all_pes_add_to_one_float();
    all_pes_add_to_one_double();
    return end();
}
