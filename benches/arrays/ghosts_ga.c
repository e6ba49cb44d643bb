/* Refreshes the ghost cells of a periodic square array with Global Arrays, cut into rows as ours is.
 *
 *   mpirun -np 2 ./ghosts_ga SIZE TIMES
 */
#include <ga.h>
#include <macdecls.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    if (argc != 3) MPI_Abort(MPI_COMM_WORLD, 2);
    GA_Initialize();
    MA_init(C_DBL, 1 << 20, 1 << 20);
    int size = atoi(argv[1]), times = atoi(argv[2]);
    int array = NGA_Create_ghosts(C_DBL, 2, (int[]){size, size}, (int[]){1, 1}, "u", (int[]){-1, size});
    GA_Zero(array);
    double started = 0;
    for (int time = -times / 10; time < times; time++) {
        if (time == 0) GA_Sync(), started = MPI_Wtime();
        GA_Update_ghosts(array);
    }
    if (GA_Nodeid() == 0) printf("%.3f us each\n", (MPI_Wtime() - started) * 1e6 / times);
    GA_Terminate();
    return MPI_Finalize();
}
