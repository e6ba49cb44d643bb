/* A program that tidies up in an exit handler, which is older than shmem_init. */
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>

static long *word;
static shmem_team_t team;
static shmem_ctx_t ctx;

static void tidy(void) {
    shmem_barrier_all();
    shmem_ctx_destroy(ctx);
    shmem_team_destroy(team);
    shmem_free(word);
    shmem_finalize();
    printf("PE %d tidied up\n", shmem_my_pe());
}

int main(void) {
    atexit(tidy);
    shmem_init();
    word = shmem_malloc(sizeof *word);
    return shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, shmem_n_pes(), NULL, 0, &team) ||
           shmem_ctx_create(0, &ctx);
}
