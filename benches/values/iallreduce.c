/* A non-blocking sum of doubles that is waited for at once.
 *
 *   mpirun -np 2 ./iallreduce BYTES TIMES
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    int me;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    if (argc != 3) MPI_Abort(MPI_COMM_WORLD, 2);
    int count = atoi(argv[1]) / 8, times = atoi(argv[2]);
    double *sums = calloc(count, 8), started = 0;
    for (int time = -1; time < times; time++) {
        MPI_Request request;
        if (time == 0) started = MPI_Wtime();
        MPI_Iallreduce(MPI_IN_PLACE, sums, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    if (me == 0) printf("%.3f us each\n", (MPI_Wtime() - started) * 1e6 / times);
    return MPI_Finalize();
}
