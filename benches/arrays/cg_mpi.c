/* The solver of examples/cg.rs with MPI, for ranks that have at least one plane of the cube each.
 *
 *   mpirun -np 2 ./cg_mpi SIZE SOLVES
 */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Columns count from the lower ghost plane, so a vector has a plane of ghosts at each end. */
static size_t rows, plane;
static unsigned *columns;
static double *values;
static int below, above;

static void multiply_rows(const double *restrict x, double *restrict y, size_t first, size_t end) {
    for (size_t row = first; row < end; row++) {
        double sum = 0;
        for (int slot = 0; slot < 7; slot++) sum += values[7 * row + slot] * x[columns[7 * row + slot]];
        y[row] = sum;
    }
}

static void multiply(double *x, double *y) {
    MPI_Request requests[4];
    MPI_Irecv(x, plane, MPI_DOUBLE, below, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(x + plane + rows, plane, MPI_DOUBLE, above, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(x + plane, plane, MPI_DOUBLE, below, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(x + rows, plane, MPI_DOUBLE, above, 0, MPI_COMM_WORLD, &requests[3]);
    multiply_rows(x, y, plane, rows - plane);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    multiply_rows(x, y, 0, plane);
    multiply_rows(x, y, rows - plane, rows);
}

static double total(double part) {
    MPI_Allreduce(MPI_IN_PLACE, &part, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return part;
}

static double dot(const double *a, const double *b) {
    double sum = 0;
    for (size_t row = 0; row < rows; row++) sum += a[row] * b[row];
    return total(sum);
}

int main(int argc, char **argv) {
    int me, n;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &n);
    if (argc != 3 || atol(argv[1]) < n) MPI_Abort(MPI_COMM_WORLD, 2);
    size_t size = atol(argv[1]), solves = atol(argv[2]), used = 0, iterations = 0;
    plane = size * size;
    size_t first = me * size / n * plane, strides[] = {1, size, plane};
    rows = (me + 1) * size / n * plane - first;
    below = me > 0 ? me - 1 : MPI_PROC_NULL, above = me < n - 1 ? me + 1 : MPI_PROC_NULL;
    columns = calloc(7 * rows, 4), values = calloc(7 * rows, 8);
    double *exact = calloc(rows + 2 * plane, 8), *padded = calloc(rows + 2 * plane, 8), *p = padded + plane;
    double *b = calloc(rows, 8), *x = calloc(rows, 8), *r = calloc(rows, 8), *q = calloc(rows, 8);
    for (size_t row = 0; row < rows; row++) {
        columns[used] = plane + row, values[used++] = 6;
        for (int axis = 0; axis < 3; axis++) {
            size_t at = (first + row) / strides[axis] % size;
            if (at > 0) columns[used] = plane + row - strides[axis], values[used++] = -1;
            if (at + 1 < size) columns[used] = plane + row + strides[axis], values[used++] = -1;
        }
        while (used % 7) columns[used++] = plane + row;
        exact[plane + row] = 1 + (first + row) * 7919 % 101 / 101.0;
    }
    multiply(exact, b);

    MPI_Barrier(MPI_COMM_WORLD);
    double started = MPI_Wtime();
    for (size_t solve = 0; solve < solves; solve++) {
        memset(x, 0, 8 * rows), memcpy(r, b, 8 * rows), memcpy(p, b, 8 * rows);
        for (double rr = dot(r, r), goal = rr * 1e-20; rr > goal; iterations++) {
            multiply(padded, q);
            double alpha = rr / dot(p, q), part = 0, before = rr;
            for (size_t row = 0; row < rows; row++) {
                x[row] += alpha * p[row], r[row] -= alpha * q[row];
                part += r[row] * r[row];
            }
            rr = total(part);
            for (size_t row = 0; row < rows; row++) p[row] = r[row] + rr / before * p[row];
        }
    }
    double seconds = MPI_Wtime() - started;
    for (size_t row = 0; row < rows; row++)
        if (!(fabs(x[row] - exact[plane + row]) < 1e-6)) MPI_Abort(MPI_COMM_WORLD, 1);
    if (me == 0) printf("verified: %.2f us each\n", seconds * 1e6 / iterations);
    return MPI_Finalize();
}
