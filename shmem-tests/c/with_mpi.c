/* MPI and OpenSHMEM in one program. The argument says which starts first and which ends first.
 * With `again`, OpenSHMEM has run once before MPI starts. */
#include <mpi.h>

#include "check.h"

int main(int argc, char **argv) {
    static long word;
    int rank, size, sum;
    CHECK(argc == 3);
    if (strcmp(argv[1], "again") == 0) shmem_init(), shmem_finalize();
    int mpi_starts = strcmp(argv[1], "shmem") != 0, mpi_ends = strcmp(argv[2], "mpi") == 0;
    if (mpi_starts) MPI_Init(&argc, &argv);
    begin();
    if (!mpi_starts) MPI_Init(&argc, &argv);

    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK(rank == me && size == npes && npes > 1);
    shmem_long_p(&word, me + 1, right);
    shmem_quiet();
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK(word == left + 1 && sum == npes * (npes - 1) / 2);

    if (mpi_ends) MPI_Finalize();
    end();
    if (!mpi_ends) MPI_Finalize();
    return 0;
}
