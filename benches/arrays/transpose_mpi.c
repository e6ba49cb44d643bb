/* Transposes a matrix that is cut into rows: packing in tiles, MPI_Alltoall, and unpacking.
 *
 *   mpirun -np 2 ./transpose_mpi SIZE TIMES
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TILE = 32 };

int main(int argc, char **argv) {
    int me, n;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &n);
    if (argc != 3 || atol(argv[1]) % (n * TILE)) MPI_Abort(MPI_COMM_WORLD, 2);
    long size = atol(argv[1]), times = atol(argv[2]), rows = size / n, len = rows * size;
    double *a = calloc(len, 8), *b = calloc(len, 8), *out = calloc(len, 8), *in = calloc(len, 8), started = 0;
    for (long at = 0; at < len; at++) a[at] = me * len + at;
    for (long time = -times / 10 - 1; time < times; time++) {
        if (time == 0) MPI_Barrier(MPI_COMM_WORLD), started = MPI_Wtime();
        for (long left = 0; left < size; left += TILE)
            for (long top = 0; top < rows; top += TILE)
                for (long x = left; x < left + TILE; x++)
                    for (long y = top; y < top + TILE; y++) out[x * rows + y] = a[y * size + x];
        MPI_Alltoall(out, rows * rows, MPI_DOUBLE, in, rows * rows, MPI_DOUBLE, MPI_COMM_WORLD);
        for (long from = 0; from < n; from++)
            for (long y = 0; y < rows; y++) memcpy(b + y * size + from * rows, in + (from * rows + y) * rows, 8 * rows);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    double seconds = MPI_Wtime() - started;
    for (long at = 0; at < len; at++)
        if (b[at] != at % size * size + me * rows + at / size) MPI_Abort(MPI_COMM_WORLD, 1);
    if (me == 0) printf("%.3f us each\n", seconds * 1e6 / times);
    return MPI_Finalize();
}
