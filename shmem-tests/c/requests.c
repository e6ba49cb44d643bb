/* The non-blocking collectives of shmemx.h. */
#include "check.h"
#include <shmemx.h>

#define MAX_PES 8
static long flag;

#define SUM(T, N)                                                               \
    {                                                                           \
        T one = 1, total = 0;                                                   \
        shmemx_##N##_sum_reduce_nb(reversed, &total, &one, 1, &requests[0]);    \
        shmemx_request_wait(&requests[0]);                                      \
        CHECK(total == npes);                                                   \
    }

int main(void) {
    begin();
    shmemx_request_t requests[4];
    RMA_TYPES(ONE_FORM, SUM)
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
