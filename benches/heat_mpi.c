/* The stencil of examples/heat.rs with MPI halo exchange, in strips of rows.
 *
 *   mpirun -np 2 ./heat_mpi SIZE STEPS
 */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static const double RATE = 0.2;

static void step(double *restrict next, const double *restrict old, size_t height, size_t width) {
    size_t pitch = width + 2;
    for (size_t y = 1; y <= height; y++)
        for (size_t at = y * pitch + 1; at <= y * pitch + width; at++)
            next[at] = (1 - 4 * RATE) * old[at] +
                       RATE * ((old[at - pitch] + old[at + pitch]) + (old[at - 1] + old[at + 1]));
}

int main(int argc, char **argv) {
    int me, n;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &n);
    if (argc != 3 || atol(argv[1]) < n) {
        fprintf(stderr, "usage: heat_mpi SIZE STEPS, with SIZE at least the number of ranks\n");
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    size_t size = atol(argv[1]), steps = atol(argv[2]), pitch = size + 2;
    size_t first = me * size / n, height = (me + 1) * size / n - first;
    int up = me > 0 ? me - 1 : MPI_PROC_NULL, down = me < n - 1 ? me + 1 : MPI_PROC_NULL;
    double *cells = calloc((height + 2) * pitch, 8), *next = calloc((height + 2) * pitch, 8);
    double angle = acos(-1) / (size + 1);
    for (size_t y = 1; y <= height; y++)
        for (size_t x = 1; x <= size; x++)
            next[y * pitch + x] = cells[y * pitch + x] = sin(angle * (first + y)) * sin(angle * x);

    MPI_Barrier(MPI_COMM_WORLD);
    double started = MPI_Wtime();
    for (size_t done = 0; done < steps; done++) {
        MPI_Request requests[4];
        MPI_Irecv(cells + 1, size, MPI_DOUBLE, up, 0, MPI_COMM_WORLD, &requests[0]);
        MPI_Irecv(cells + (height + 1) * pitch + 1, size, MPI_DOUBLE, down, 0, MPI_COMM_WORLD, &requests[1]);
        MPI_Isend(cells + pitch + 1, size, MPI_DOUBLE, up, 0, MPI_COMM_WORLD, &requests[2]);
        MPI_Isend(cells + height * pitch + 1, size, MPI_DOUBLE, down, 0, MPI_COMM_WORLD, &requests[3]);
        MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
        step(next, cells, height, size);
        double *old = cells;
        cells = next, next = old;
    }
    MPI_Barrier(MPI_COMM_WORLD);
    double seconds = MPI_Wtime() - started;

    double decay = pow(1 - RATE * (4 - 4 * cos(angle)), steps);
    for (size_t y = 1; y <= height; y++)
        for (size_t x = 1; x <= size; x++)
            if (!(fabs(cells[y * pitch + x] - decay * sin(angle * (first + y)) * sin(angle * x)) < 1e-9))
                MPI_Abort(MPI_COMM_WORLD, 1);
    if (me == 0) printf("verified: %.1f M cell updates/s\n", (double)size * size * steps / seconds / 1e6);
    return MPI_Finalize();
}
