/* The shortest OpenSHMEM program, to time a job from start to exit. */
#include <shmem.h>

int main(void) {
    shmem_init();
    shmem_barrier_all();
    shmem_finalize();
    return 0;
}
