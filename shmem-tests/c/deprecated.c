/* A program in the style of OpenSHMEM 1.0, as C99: active sets, old names, and no finalisation. */
#include <complex.h>
#include <mpp/shmem.h>

#include "check.h"

enum { MAX_PES = 8, LEN = 6 * MAX_PES + 1, UNTOUCHED = 127 };
static long sync_words[SHMEM_SYNC_SIZE];
/* The active set, and this PE's place in it. */
static int start, log_stride, size, rank;
#define SET start, log_stride, size

static int value(int pe, int i) { return pe * 100 + i; }

#define FRESH EACH(i, LEN) source[i] = value(rank, i), dest[i] = UNTOUCHED; shmem_sync(SET, sync_words)
#define MOVES(BITS)                                                                          \
    static void moves_##BITS(void) {                                                         \
        static int##BITS##_t source[LEN], dest[LEN];                                         \
        int at = 0, root = size - 1;                                                         \
        FRESH;                                                                               \
        shmem_broadcast##BITS(dest, source, 3, root, SET, sync_words);                       \
        EACH(i, 4) CHECK(dest[i] == (i < 3 && rank != root ? value(root, i) : UNTOUCHED));   \
        FRESH;                                                                               \
        shmem_broadcast##BITS(source, source, 3, root, SET, sync_words);                     \
        EACH(i, 4) CHECK(source[i] == value(i < 3 ? root : rank, i));                        \
        FRESH;                                                                               \
        shmem_collect##BITS(dest, source, (rank + 1) % 3, SET, sync_words);                  \
        EACH(pe, size) EACH(i, (pe + 1) % 3) CHECK(dest[at++] == value(pe, i));              \
        CHECK(dest[at] == UNTOUCHED);                                                        \
        FRESH;                                                                               \
        shmem_fcollect##BITS(dest, source, 2, SET, sync_words);                              \
        EACH(i, 2 * size) CHECK(dest[i] == value(i / 2, i % 2));                             \
        FRESH;                                                                               \
        shmem_alltoall##BITS(dest, source, 2, SET, sync_words);                              \
        EACH(i, 2 * size) CHECK(dest[i] == value(i / 2, 2 * rank + i % 2));                  \
        FRESH;                                                                               \
        shmem_alltoalls##BITS(dest, source, 2, 3, 2, SET, sync_words);                       \
        EACH(i, 2 * size) CHECK(dest[2 * i] == value(i / 2, 3 * (2 * rank + i % 2)));        \
        EACH(i, 2 * size) CHECK(dest[2 * i + 1] == UNTOUCHED);                               \
    }
MOVES(32)
MOVES(64)

static int operand(int pe, int i) { return pe == i ? -3 : pe < 3 ? pe + i % 2 + 1 : 1; }

/* Element 0 goes to another buffer, and element 1 is reduced in place. */
#define FOLD(T, N, name, unit, step)                                                    \
    {                                                                                   \
        static T x[2], y, work[_SHMEM_REDUCE_MIN_WRKDATA_SIZE];                         \
        EACH(i, 2) x[i] = operand(rank, i) * unit;                                      \
        shmem_barrier(SET, sync_words);                                                 \
        shmem_##N##_##name##_to_all(&y, &x[0], 1, SET, work, sync_words);               \
        shmem_##N##_##name##_to_all(&x[1], &x[1], 1, SET, work, sync_words);            \
        EACH(i, 2) {                                                                    \
            T a = operand(0, i) * unit;                                                 \
            for (int pe = 1; pe < size; pe++) {                                         \
                T b = operand(pe, i) * unit;                                            \
                a = step;                                                               \
            }                                                                           \
            CHECK((i ? x[1] : y) == a);                                                 \
        }                                                                               \
    }
#define BITWISE(T, N) FOLD(T, N, and, 1, a & b) FOLD(T, N, or, 1, a | b) FOLD(T, N, xor, 1, a ^ b)
#define ORDERED(T, N) FOLD(T, N, max, 1, a > b ? a : b) FOLD(T, N, min, 1, a < b ? a : b)
#define ARITHMETIC(T, N) FOLD(T, N, sum, 1, a + b) FOLD(T, N, prod, 1, a * b)
#define COMPLEX(T, N) FOLD(T, N, sum, (1 + 2 * I), a + b) FOLD(T, N, prod, (1 + 2 * I), a * b)

static void collectives_work_on(int set_start, int set_log_stride, int set_size) {
    static int passed_on;
    start = set_start, log_stride = set_log_stride, size = set_size;
    rank = (me - start) >> log_stride;
    moves_32();
    moves_64();
    OLD_INTEGER_TYPES(ONE_FORM, BITWISE)
    OLD_INTEGER_TYPES(ONE_FORM, ORDERED)
    OLD_INTEGER_TYPES(ONE_FORM, ARITHMETIC)
    REAL_TYPES(ONE_FORM, ORDERED)
    REAL_TYPES(ONE_FORM, ARITHMETIC)
    COMPLEX_TYPES(ONE_FORM, COMPLEX)

    shmem_int_p(&passed_on, size + log_stride, start + ((rank + 1) % size << log_stride));
    shmem_barrier(SET, sync_words);
    CHECK(passed_on == size + log_stride);
    EACH(i, SHMEM_SYNC_SIZE) CHECK(sync_words[i] == _SHMEM_SYNC_VALUE);
    shmem_barrier_all();
}

static void the_old_allocator_names_work(void) {
    long *x = shmalloc(sizeof(long)), *aligned = shmemalign(4096, sizeof(long));
    CHECK(x && aligned && (uintptr_t)aligned % 4096 == 0);
    *x = me;
    x = shrealloc(x, 1 << 16);
    CHECK(shmem_long_g(x, right) == right);

    shmem_long_p(aligned, me, right);
    shmem_clear_cache_inv();
    shmem_clear_cache_line_inv(aligned);
    shmem_barrier_all();
    shmem_set_cache_inv();
    shmem_set_cache_line_inv(aligned);
    shmem_udcflush();
    shmem_udcflush_line(aligned);
    CHECK(*aligned == left);
    shfree(x);
    shfree(aligned);
}

int main(void) {
    static long last_word;
    EACH(i, SHMEM_SYNC_SIZE) sync_words[i] = _SHMEM_SYNC_VALUE;
    start_pes(0);
    start_pes(0);
    me = _my_pe(), npes = _num_pes();
    CHECK(me == shmem_my_pe() && npes == shmem_n_pes() && npes <= MAX_PES);
    left = (me + npes - 1) % npes, right = (me + 1) % npes;
    CHECK(_SHMEM_MAJOR_VERSION == 1 && _SHMEM_MINOR_VERSION == 6 && _SHMEM_CMP_LE == SHMEM_CMP_LE);
    CHECK(strlen(_SHMEM_VENDOR_STRING) < _SHMEM_MAX_NAME_LEN);

    collectives_work_on(0, 0, npes);
    collectives_work_on(me % 2, 1, (npes - me % 2 + 1) / 2);
    collectives_work_on(me, 0, 1);
    the_old_allocator_names_work();

    /* The others have returned from main, or soon will, and must go on serving. */
    last_word = me + 1;
    shmem_barrier_all();
    if (me == 0) {
        EACH(i, 200) CHECK(shmem_long_g(&last_word, i % npes) == i % npes + 1);
        puts("passed");
    }
    return 0;
}
