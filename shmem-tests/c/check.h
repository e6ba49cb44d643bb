/* What the test programs share: checks, neighbours, and the specification's type tables. */
#ifndef CHECK_H
#define CHECK_H

#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                                    \
    do {                                                                                    \
        if (!(condition)) {                                                                 \
            fprintf(stderr, "%s:%d: in %s: %s is false\n", __FILE__, __LINE__, __func__, #condition); \
            exit(1);                                                                        \
        }                                                                                   \
    } while (0)

#define EACH(i, n) for (int i = 0; i < (int)(n); i++)

/* This PE writes to `right` and is written to by `left`. */
static int me, npes, left, right;
/* All PEs in reverse order, so that a routine that ignores its team or context is caught. */
static shmem_team_t reversed;
static shmem_ctx_t ctx;
#define REVERSED(pe) (npes - 1 - (pe))

static inline void begin(void) {
    shmem_init();
    me = shmem_my_pe(), npes = shmem_n_pes();
    left = (me + npes - 1) % npes, right = (me + 1) % npes;
    CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, npes - 1, -1, npes, NULL, 0, &reversed) == 0);
    CHECK(shmem_team_create_ctx(reversed, 0, &ctx) == 0);
}

/* Completes both contexts on all PEs. */
static inline void settle(void) {
    shmem_ctx_quiet(ctx);
    shmem_barrier_all();
}

static inline int end(void) {
    shmem_finalize();
    if (me == 0) puts("passed");
    return 0;
}

/* The ways to call the one-sided routine `name` of the type named `N` on the right neighbour. */
#define TYPED(N, name, ...) shmem_##N##_##name(__VA_ARGS__, right)
#define TYPED_CTX(N, name, ...) shmem_ctx_##N##_##name(ctx, __VA_ARGS__, REVERSED(right))
#define GENERIC(N, name, ...) shmem_##name(__VA_ARGS__, right)
#define GENERIC_CTX(N, name, ...) shmem_##name(ctx, __VA_ARGS__, REVERSED(right))
#define ALL_FORMS(X, T, N) X(T, N, TYPED) X(T, N, TYPED_CTX) X(T, N, GENERIC) X(T, N, GENERIC_CTX)

/* The ways to call a routine that takes no PE. */
#define BY_NAME(N, name, ...) shmem_##N##_##name(__VA_ARGS__)
#define BY_TYPE(N, name, ...) shmem_##name(__VA_ARGS__)
#define BOTH_FORMS(X, T, N) X(T, N, BY_NAME) X(T, N, BY_TYPE)

/* A table applies F(X, type, name) to each of its rows. */
#define REAL_TYPES(F, X) F(X, float, float) F(X, double, double) F(X, long double, longdouble)
#define COMPLEX_TYPES(F, X) F(X, complex_float, complexf) F(X, complex_double, complexd)
#define PLAIN_TYPES(F, X) F(X, int, int) F(X, long, long) F(X, long long, longlong)
#define OLD_INTEGER_TYPES(F, X) F(X, short, short) PLAIN_TYPES(F, X)
#define BITWISE_AMO_TYPES(F, X)                                                              \
    F(X, unsigned int, uint) F(X, unsigned long, ulong) F(X, unsigned long long, ulonglong) \
    F(X, int32_t, int32) F(X, int64_t, int64) F(X, uint32_t, uint32) F(X, uint64_t, uint64)
#define AMO_TYPES(F, X) \
    PLAIN_TYPES(F, X) BITWISE_AMO_TYPES(F, X) F(X, size_t, size) F(X, ptrdiff_t, ptrdiff)
#define FLOAT_AMO_TYPES(F, X) F(X, float, float) F(X, double, double)
#define WAIT_TYPES(F, X) F(X, short, short) F(X, unsigned short, ushort) AMO_TYPES(F, X)
#define BITWISE_REDUCE_TYPES(F, X)                                                              \
    F(X, unsigned char, uchar) F(X, unsigned short, ushort) F(X, int8_t, int8) F(X, size_t, size) \
    F(X, int16_t, int16) F(X, uint8_t, uint8) F(X, uint16_t, uint16) BITWISE_AMO_TYPES(F, X)
#define RMA_TYPES(F, X)                                                                       \
    REAL_TYPES(F, X) OLD_INTEGER_TYPES(F, X) BITWISE_REDUCE_TYPES(F, X) F(X, char, char) \
    F(X, signed char, schar) F(X, ptrdiff_t, ptrdiff)
#define ONE_FORM(X, T, N) X(T, N)

__extension__ typedef float _Complex complex_float;
__extension__ typedef double _Complex complex_double;

#endif
