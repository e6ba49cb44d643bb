/* Puts, gets and signals of every type, in every form. Also compiled as C++. */
#include "check.h"

enum { LEN = 12, UNTOUCHED = 99 };
static uint64_t signal_word, signals_expected;

/* Element i of PE pe. It fits a signed char. */
static int value(int pe, int i) { return pe % 6 * LEN + i + 1; }

/* Which element of the source lands at i, or -1, for blocks at these strides. */
static int origin(int i, int dst, int sst, int bsize, int nblocks) {
    return i / dst < nblocks && i % dst < bsize ? i / dst * sst + i % dst : -1;
}

static int expected(int pe, int at) { return at < 0 ? UNTOUCHED : value(pe, at); }

/* Each transfer has a row to itself, with the shape (dst, sst, bsize, nblocks) given here. */
enum { ONE, BLOCKING, NBI, STRIDED, BLOCKS, SIGNAL, SIGNAL_NBI, ROWS };
static const int shapes[ROWS][4] = {{1, 1, 1, 1}, {1, 1, 1, 11}, {1, 1, 1, 10}, {3, 2, 1, 4},
                                    {4, 3, 2, 3}, {1, 1, 1, 9},  {1, 1, 1, 8}};
static int at(int row, int i) { return origin(i, shapes[row][0], shapes[row][1], shapes[row][2], shapes[row][3]); }

static void await_signals(int count) {
    signals_expected += count;
    CHECK(shmem_signal_wait_until(&signal_word, SHMEM_CMP_GE, signals_expected) == signals_expected);
}

#define DEFINE(T, N, CALL)                                                                     \
    static void N##_##CALL(void) {                                                             \
        static T source[LEN], put[ROWS][LEN];                                                  \
        T got[ROWS][LEN];                                                                      \
        EACH(i, LEN) source[i] = (T)value(me, i);                                              \
        EACH(row, ROWS) EACH(i, LEN) put[row][i] = got[row][i] = UNTOUCHED;                    \
        settle();                                                                              \
        CALL(N, p, put[ONE], source[0]);                                                       \
        CALL(N, put, put[BLOCKING], source, 11);                                               \
        CALL(N, put_nbi, put[NBI], source, 10);                                                \
        CALL(N, iput, put[STRIDED], source, 3, 2, 4);                                          \
        CALL(N, ibput, put[BLOCKS], source, 4, 3, 2, 3);                                       \
        CALL(N, put_signal, put[SIGNAL], source, 9, &signal_word, 1, SHMEM_SIGNAL_ADD);        \
        CALL(N, put_signal_nbi, put[SIGNAL_NBI], source, 8, &signal_word, 2, SHMEM_SIGNAL_ADD); \
        got[ONE][0] = CALL(N, g, (const T *)source);                                           \
        CALL(N, get, got[BLOCKING], source, 11);                                               \
        CALL(N, get_nbi, got[NBI], source, 10);                                                \
        CALL(N, iget, got[STRIDED], source, 3, 2, 4);                                          \
        CALL(N, ibget, got[BLOCKS], source, 4, 3, 2, 3);                                       \
        await_signals(3);                                                                      \
        CHECK(put[SIGNAL][8] == (T)value(left, 8) && put[SIGNAL_NBI][7] == (T)value(left, 7)); \
        settle();                                                                              \
        EACH(row, ROWS) EACH(i, LEN) CHECK(put[row][i] == (T)expected(left, at(row, i)));      \
        EACH(row, SIGNAL) EACH(i, LEN) CHECK(got[row][i] == (T)expected(right, at(row, i)));   \
    }
RMA_TYPES(ALL_FORMS, DEFINE)

/* The sized forms, on the heap and at odd addresses. Every byte of an element holds its value. */
static char *bytes;
#define ROW(row) (bytes + 1 + (row) * LEN * 16)
#define SOURCE ROW(ROWS)

static void fill(int size, char got[][LEN * 16]) {
    EACH(row, ROWS) memset(ROW(row), UNTOUCHED, LEN * 16), memset(got[row], UNTOUCHED, LEN * 16);
    EACH(i, LEN * size) SOURCE[i] = (char)value(me, i / size);
    settle();
}

static void verify(int size, char got[][LEN * 16], int strided) {
    await_signals(3);
    settle();
    for (int row = BLOCKING; row < ROWS; row++) {
        if (!strided && (row == STRIDED || row == BLOCKS)) continue;
        EACH(i, LEN * size) CHECK(ROW(row)[i] == expected(left, at(row, i / size)));
        if (row < SIGNAL) EACH(i, LEN * size) CHECK(got[row][i] == expected(right, at(row, i / size)));
    }
}

#define CONTIGUOUS(S, CALL)                                                                        \
    CALL(, put##S, ROW(BLOCKING), SOURCE, 11);                                                     \
    CALL(, put##S##_nbi, ROW(NBI), SOURCE, 10);                                                    \
    CALL(, put##S##_signal, ROW(SIGNAL), SOURCE, 9, &signal_word, 1, SHMEM_SIGNAL_ADD);            \
    CALL(, put##S##_signal_nbi, ROW(SIGNAL_NBI), SOURCE, 8, &signal_word, 2, SHMEM_SIGNAL_ADD);    \
    CALL(, get##S, got[BLOCKING], SOURCE, 11);                                                     \
    CALL(, get##S##_nbi, got[NBI], SOURCE, 10);
#define SIZED(S, CALL)                                \
    fill(S / 8, got);                                 \
    CONTIGUOUS(S, CALL)                               \
    CALL(, iput##S, ROW(STRIDED), SOURCE, 3, 2, 4);   \
    CALL(, ibput##S, ROW(BLOCKS), SOURCE, 4, 3, 2, 3); \
    CALL(, iget##S, got[STRIDED], SOURCE, 3, 2, 4);   \
    CALL(, ibget##S, got[BLOCKS], SOURCE, 4, 3, 2, 3); \
    verify(S / 8, got, 1);
#define UNTYPED_CTX(N, name, ...) shmem_ctx_##name(ctx, __VA_ARGS__, REVERSED(right))
#define EVERY_SIZE(CALL)                                                              \
    SIZED(8, CALL) SIZED(16, CALL) SIZED(32, CALL) SIZED(64, CALL) SIZED(128, CALL) \
    fill(1, got);                                                                     \
    CONTIGUOUS(mem, CALL)                                                             \
    verify(1, got, 0);

static void sized_forms_move_whole_elements(void) {
    char got[ROWS][LEN * 16];
    bytes = (char *)shmem_malloc(1 + (ROWS + 1) * LEN * 16);
    EVERY_SIZE(GENERIC)
    EVERY_SIZE(UNTYPED_CTX)
    shmem_free(bytes);
}

static void signals_are_set_added_to_and_fetched(void) {
    static uint64_t words[7];
    static long data;
    long mine = me + 1;
    EACH(i, 7) words[i] = 100;
    settle();
    shmem_signal_set(&words[0], 5, right);
    shmem_signal_set(ctx, &words[1], 5, REVERSED(right));
    shmem_ctx_signal_set(ctx, &words[2], 5, REVERSED(right));
    shmem_signal_add(&words[3], 5, right);
    shmem_signal_add(ctx, &words[4], 5, REVERSED(right));
    shmem_ctx_signal_add(ctx, &words[5], 5, REVERSED(right));
    shmem_long_put_signal(&data, &mine, 1, &words[6], 7, SHMEM_SIGNAL_SET, right);
    while (shmem_signal_fetch(&words[6]) != 7) {}
    CHECK(data == left + 1);
    settle();
    EACH(i, 6) CHECK(shmem_signal_fetch(&words[i]) == (i < 3 ? 5u : 105u));
}

static void a_large_put_arrives_before_its_signal(void) {
    enum { WORDS = 1 << 18 };
    long *dest = (long *)shmem_malloc(WORDS * sizeof(long)), *source = (long *)malloc(WORDS * sizeof(long));
    EACH(round, 4) {
        EACH(i, WORDS) source[i] = i + round + me;
        if (round % 2) shmem_long_put_signal(dest, source, WORDS, &signal_word, 1, SHMEM_SIGNAL_ADD, right);
        else shmem_long_put_signal_nbi(dest, source, WORDS, &signal_word, 1, SHMEM_SIGNAL_ADD, right);
        await_signals(1);
        for (int i = WORDS - 1; i >= 0; i--) CHECK(dest[i] == i + round + left);
        settle();
    }
    shmem_long_iget(source, dest, 1, 2, WORDS / 2, right);
    EACH(i, WORDS / 2) CHECK(source[i] == 2 * i + 3 + me);
    shmem_free(dest);
    free(source);
}

static void empty_transfers_ignore_their_addresses_but_still_signal(void) {
    shmem_putmem(NULL, NULL, 0, right);
    shmem_getmem(NULL, NULL, 0, right);
    shmem_putmem_nbi(NULL, NULL, 0, right);
    shmem_getmem_nbi(NULL, NULL, 0, right);
    shmem_iput32(NULL, NULL, 1, 1, 0, right);
    shmem_ibget64(NULL, NULL, 1, 1, 0, 5, right);
    shmem_putmem_signal(NULL, NULL, 0, &signal_word, 1, SHMEM_SIGNAL_ADD, right);
    await_signals(1);
}

static void strides_may_be_negative_or_zero(void) {
    static int dest[4], source[4];
    int got[4];
    EACH(i, 4) source[i] = value(me, i);
    settle();
    shmem_int_iput(dest + 3, source, -1, 1, 4, right);
    shmem_int_iget(got, source + 2, 1, 0, 4, right);
    settle();
    EACH(i, 4) CHECK(dest[i] == value(left, 3 - i) && got[i] == value(right, 2));
}

static void a_scalar_need_not_be_aligned(void) {
    static long words[2];
    long *odd = (long *)(void *)((char *)words + 3);
    shmem_long_p(odd, 0x0102030405060708 + me, right);
    settle();
    CHECK(shmem_long_g(odd, right) == 0x0102030405060708 + me);
}

int main(void) {
    begin();
#define RUN(T, N, CALL) N##_##CALL();
    RMA_TYPES(ALL_FORMS, RUN)
    sized_forms_move_whole_elements();
    signals_are_set_added_to_and_fetched();
    a_large_put_arrives_before_its_signal();
    empty_transfers_ignore_their_addresses_but_still_signal();
    strides_may_be_negative_or_zero();
    a_scalar_need_not_be_aligned();
    return end();
}
