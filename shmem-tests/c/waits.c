/* Waits and tests of every type, in every form. Also compiled as C++. */
#include "check.h"

#define DEFINE(T, N, CALL)                                                                       \
    static void N##_##CALL(void) {                                                               \
        static T v[4], negative;                                                                 \
        const T sent[4] = {1, 2, 3, 4}, two_match[4] = {9, 2, 9, 4};                             \
        const int skip_first[4] = {1, 0, 0, 0}, skip_all[4] = {1, 1, 1, 1};                      \
        size_t found[4];                                                                         \
        CHECK(!CALL(N, test, v, SHMEM_CMP_NE, (T)0));                                            \
        settle();                                                                                \
        shmem_##N##_put(v, sent, 4, right);                                                      \
        CALL(N, wait_until, &v[3], SHMEM_CMP_EQ, (T)4);                                          \
        CALL(N, wait_until_all, v, 4, NULL, SHMEM_CMP_GT, (T)0);                                 \
        CALL(N, wait_until_all_vector, v, 4, NULL, SHMEM_CMP_EQ, sent);                          \
        EACH(i, 4) CHECK(v[i] == sent[i]);                                                       \
        CHECK(CALL(N, wait_until_any, v, 4, skip_first, SHMEM_CMP_LE, (T)2) == 1);               \
        CHECK(CALL(N, wait_until_any_vector, v, 3, NULL, SHMEM_CMP_EQ, two_match) == 1);         \
        CHECK(CALL(N, wait_until_some, v, 4, found, skip_first, SHMEM_CMP_LT, (T)4) == 2);       \
        CHECK(found[0] == 1 && found[1] == 2);                                                   \
        CHECK(CALL(N, wait_until_some_vector, v, 4, found, NULL, SHMEM_CMP_EQ, two_match) == 2); \
        CHECK(found[0] == 1 && found[1] == 3);                                                   \
        CALL(N, wait_until_all, v, 4, skip_all, SHMEM_CMP_EQ, (T)9);                             \
        CHECK(CALL(N, wait_until_any, v, 4, skip_all, SHMEM_CMP_EQ, (T)9) == SIZE_MAX);          \
        CHECK(CALL(N, wait_until_some, v, 0, found, NULL, SHMEM_CMP_EQ, (T)9) == 0);             \
        EACH(i, 3) {                                                                             \
            const T x = (T)(i + 1);                                                              \
            CHECK(CALL(N, test, &v[1], SHMEM_CMP_EQ, x) == (2 == x));                            \
            CHECK(CALL(N, test, &v[1], SHMEM_CMP_NE, x) == (2 != x));                            \
            CHECK(CALL(N, test, &v[1], SHMEM_CMP_GT, x) == (2 > x));                             \
            CHECK(CALL(N, test, &v[1], SHMEM_CMP_GE, x) == (2 >= x));                            \
            CHECK(CALL(N, test, &v[1], SHMEM_CMP_LT, x) == (2 < x));                             \
            CHECK(CALL(N, test, &v[1], SHMEM_CMP_LE, x) == (2 <= x));                            \
        }                                                                                        \
        negative = (T)-1;                                                                        \
        CHECK(CALL(N, test, &negative, SHMEM_CMP_LT, (T)1) == (negative < (T)1));                \
        CHECK(CALL(N, test_all, v, 4, skip_first, SHMEM_CMP_GT, (T)1) == 1);                     \
        CHECK(CALL(N, test_all, v, 4, NULL, SHMEM_CMP_GT, (T)1) == 0);                           \
        CHECK(CALL(N, test_all, v, 0, NULL, SHMEM_CMP_GT, (T)9) == 1);                           \
        CHECK(CALL(N, test_all_vector, v, 4, NULL, SHMEM_CMP_EQ, sent) == 1);                    \
        CHECK(CALL(N, test_all_vector, v, 4, NULL, SHMEM_CMP_EQ, two_match) == 0);               \
        CHECK(CALL(N, test_any, v, 4, NULL, SHMEM_CMP_EQ, (T)3) == 2);                           \
        CHECK(CALL(N, test_any, v, 4, skip_first, SHMEM_CMP_EQ, (T)1) == SIZE_MAX);              \
        CHECK(CALL(N, test_any_vector, v, 3, NULL, SHMEM_CMP_GE, two_match) == 1);               \
        CHECK(CALL(N, test_some, v, 4, found, NULL, SHMEM_CMP_GT, (T)4) == 0);                   \
        CHECK(CALL(N, test_some, v, 4, found, NULL, SHMEM_CMP_GT, (T)3) == 1 && found[0] == 3);  \
        CHECK(CALL(N, test_some_vector, v, 4, found, skip_first, SHMEM_CMP_NE, two_match) == 1); \
        CHECK(found[0] == 2);                                                                    \
    }
WAIT_TYPES(BOTH_FORMS, DEFINE)

#define OLD(T, N)                           \
    static void old_##N(void) {             \
        static T flag;                      \
        shmem_##N##_p(&flag, 3, right);     \
        shmem_##N##_wait(&flag, 0);         \
        CHECK(flag == 3);                   \
    }
OLD_INTEGER_TYPES(ONE_FORM, OLD)

static void the_untyped_waits_take_a_long(void) {
    static long flags[2];
    shmem_long_p(&flags[0], 1, right);
    shmem_wait(&flags[0], 0);
    CHECK(flags[0] == 1);
    shmem_long_p(&flags[1], 2, right);
    (shmem_wait_until)(&flags[1], SHMEM_CMP_EQ, 2);
    CHECK(flags[1] == 2);
}

/* Calls on another array in between must not make a ready element starve. */
static void repeated_calls_return_every_ready_element(void) {
    static int ready[4], other[4];
    int tested = 0, waited = 0;
    EACH(i, 500) {
        tested |= 1 << shmem_int_test_any(ready, 4, NULL, SHMEM_CMP_EQ, 0);
        waited |= 1 << shmem_int_wait_until_any(other, 4, NULL, SHMEM_CMP_EQ, 0);
    }
    CHECK(tested == 15 && waited == 15);
}

static void a_loop_of_tests_lets_a_token_go_round(void) {
    static int token;
    for (int round = 1; round <= 50; round++) {
        if (me == 0) shmem_int_p(&token, round, right);
        while (!shmem_int_test(&token, SHMEM_CMP_EQ, round)) {}
        if (me != 0) shmem_int_p(&token, round, right);
    }
    CHECK(token == 50);
}

int main(void) {
    begin();
#define RUN(T, N, CALL) N##_##CALL();
    WAIT_TYPES(BOTH_FORMS, RUN)
#define RUN_OLD(T, N) old_##N();
    OLD_INTEGER_TYPES(ONE_FORM, RUN_OLD)
    the_untyped_waits_take_a_long();
    repeated_calls_return_every_ready_element();
    a_loop_of_tests_lets_a_token_go_round();
    return end();
}
