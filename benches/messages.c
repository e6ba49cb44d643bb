/* Blocking send and receive between two PEs, through MPI (-DWITH_MPI) or through rofi.h, whose two
 * calls are Team::send and Team::recv. The buffers come from malloc. With rofi.h it also times
 * allocation. PE 0 prints one `name value` a line. benches/messages.sh runs it. */

#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { LARGE = 1 << 20, REGIONS = 200 };
static int me;
static char *out, *in;

static void require(int holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "messages: %s\n", what);
        exit(1);
    }
}

#ifdef WITH_MPI
#include <mpi.h>

static int join(void) {
    int pes;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &pes);
    return pes;
}
static void leave(void) { MPI_Finalize(); }
static void give(void *bytes, int size) { MPI_Send(bytes, size, MPI_BYTE, !me, 0, MPI_COMM_WORLD); }
static void take(void *bytes, int size) {
    MPI_Recv(bytes, size, MPI_BYTE, !me, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}
#else
#include <rofi.h>

static int join(void) {
    require(rofi_init(NULL, NULL) == 0, "cannot start");
    me = (int)rofi_get_id();
    return (int)rofi_get_size();
}
static void leave(void) { rofi_finit(); }
static void give(void *bytes, int size) { require(rofi_send(!me, bytes, size, 0) == 0, "cannot send"); }
static void take(void *bytes, int size) { require(rofi_recv(bytes, size, 0) == 0, "cannot receive"); }
#endif

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

/* Repeats a trial for 0.15 s, by PE 0's clock, and returns the least that it reported. */
static double best_of(double (*trial)(void)) {
    double best = trial(), end = now() + 0.15;
    for (char more = 1; more;) {
        double seconds = trial();
        best = seconds < best ? seconds : best;
        more = now() < end;
        (me == 0 ? give : take)(&more, 1);
    }
    return best;
}

static double half_a_round_trip(void) {
    enum { TRIPS = 500 };
    double start = now();
    for (int trip = 0; trip < TRIPS; trip++) {
        if (me == 0) give(out, 8);
        take(in, 8);
        if (me == 1) give(out, 8);
    }
    return (now() - start) / TRIPS / 2;
}

static double one_of_a_stream(void) {
    enum { MESSAGES = 32 };
    double start = now();
    for (int message = 0; message < MESSAGES; message++) {
        if (me == 0) give(out, LARGE);
        if (me == 1) take(in, LARGE);
    }
    if (me == 0) take(in, 1);
    if (me == 1) give(out, 1);
    return (now() - start) / MESSAGES;
}

#ifndef WITH_MPI
static double one_barrier(void) {
    rofi_barrier();
    double start = now();
    for (int i = 0; i < REGIONS; i++) rofi_barrier();
    return (now() - start) / REGIONS;
}

static double one_allocation(void) {
    void *regions[REGIONS];
    rofi_barrier();
    double start = now();
    for (int i = 0; i < REGIONS; i++) require(rofi_alloc(1024, 0, &regions[i]) == 0, "cannot allocate");
    double seconds = now() - start;
    for (int i = 0; i < REGIONS; i++) rofi_release(regions[i]);
    return seconds / REGIONS;
}
#endif

static void print(const char *name, double value) {
    if (me == 0) printf("%s %.4f\n", name, value);
}

int main(void) {
    require(join() == 2, "run it as 2 PEs");
    out = malloc(LARGE), in = calloc(LARGE, 1);
    require(out && in, "out of memory");
    for (int i = 0; i < LARGE; i++) out[i] = (char)(i % 251 + 1);

    print("latency", best_of(half_a_round_trip) * 1e6);
    print("bandwidth", LARGE / best_of(one_of_a_stream) / 1e9);
    require(memcmp(in, out, me == 1 ? LARGE : 8) == 0, "wrong data");
#ifndef WITH_MPI
    print("barrier", best_of(one_barrier) * 1e6);
    print("alloc", best_of(one_allocation) * 1e6);
#endif
    leave();
    return 0;
}
