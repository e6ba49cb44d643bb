/* The non-blocking collectives of shmemx.h. */
#include "check.h"
#include <shmemx.h>

#define MAX_PES 8
static long flag;

#define ENDED(call) (call, shmemx_request_wait(&request))

#define MOVES(T, N)                                                                        \
    {                                                                                      \
        T mine[MAX_PES], got[MAX_PES];                                                     \
        EACH(i, npes) mine[i] = (T)(me + i);                                               \
        ENDED(shmemx_##N##_broadcast_nb(reversed, got, mine, 1, 0, &request));             \
        CHECK(got[0] == (T)(npes - 1));                                                    \
        ENDED(shmemx_##N##_alltoall_nb(SHMEM_TEAM_WORLD, got, mine, 1, &request));         \
        EACH(i, npes) CHECK(got[i] == (T)(me + i));                                        \
    }

/* The last PE has 3, and the others 1. */
#define REDUCE(T, N, op, expected)                                                         \
    {                                                                                      \
        T mine = me == npes - 1 ? 3 : 1, all = 0;                                          \
        ENDED(shmemx_##N##_##op##_reduce_nb(reversed, &all, &mine, 1, &request));          \
        CHECK(all == (T)(npes == 1 ? 3 : expected));                                       \
    }
#define ARITHMETIC(T, N) REDUCE(T, N, sum, npes + 2) REDUCE(T, N, prod, 3)
#define ORDERED(T, N) MOVES(T, N) ARITHMETIC(T, N) REDUCE(T, N, min, 1) REDUCE(T, N, max, 3)
#define BITWISE(T, N) REDUCE(T, N, and, 1) REDUCE(T, N, or, 3) REDUCE(T, N, xor, 2 + npes % 2)

int main(void) {
    begin();
    shmemx_request_t request, requests[4];
    RMA_TYPES(ONE_FORM, ORDERED)
    COMPLEX_TYPES(ONE_FORM, ARITHMETIC)
    BITWISE_REDUCE_TYPES(ONE_FORM, BITWISE)
    OLD_INTEGER_TYPES(ONE_FORM, BITWISE)
    int first = me;
    ENDED(shmemx_broadcastmem_nb(SHMEM_TEAM_WORLD, &first, &first, sizeof first, 0, &request));
    CHECK(first == 0);
    for (int len = 0; len < 100000; len = 40 * len + 1) {
        int *copy = shmem_calloc(len + 1, sizeof(int)), *most = calloc(len + 1, sizeof(int));
        int *mine = calloc(MAX_PES * len + 1, sizeof(int)), *swapped = calloc(MAX_PES * len + 1, sizeof(int));
        EACH(i, npes * len) mine[i] = me + npes * i;
        EACH(i, len) most[i] = i + me;
        shmem_long_p(&flag, len, right);
        CHECK(shmemx_barrier_nb(SHMEM_TEAM_WORLD, &requests[0]) == 0);
        CHECK(shmemx_int_broadcast_nb(reversed, copy, mine, len, 0, &requests[1]) == 0);
        CHECK(shmemx_int_max_reduce_nb(SHMEM_TEAM_WORLD, most, most, len, &requests[2]) == 0);
        CHECK(shmemx_alltoallmem_nb(SHMEM_TEAM_WORLD, swapped, mine, len * sizeof(int), &requests[3]) == 0);
        if (len % 2) shmem_sync_all();
        for (int i = 3; i >= 0; i--) {
            if ((i + me) % 2) shmemx_request_wait(&requests[i]);
            while (!shmemx_request_test(&requests[i])) continue;
            CHECK(requests[i] == SHMEMX_REQUEST_NULL);
        }
        CHECK(flag == len);
        EACH(i, len) CHECK(copy[i] == npes - 1 + npes * i && most[i] == i + npes - 1);
        EACH(i, npes * len) CHECK(swapped[i] == i / len + npes * (me * len + i % len));
        shmem_free(copy), free(most), free(mine), free(swapped);
    }
    return end();
}
