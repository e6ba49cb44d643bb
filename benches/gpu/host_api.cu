// Times the host's calls on device memory between two PEs. It is built for symheap, and with
// -DNVSHMEM for that. Each figure is the median of five batches.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cuda_runtime.h>

#ifdef NVSHMEM
#include <nvshmem.h>
#include <nvshmemx.h>
#define S(name) nvshmem_##name
#define X(name) nvshmemx_##name
#define ALLOCATE nvshmem_malloc
#else
#include <shmemx.h>
#define S(name) shmem_##name
#define X(name) shmemx_##name
#define ALLOCATE shmemx_malloc_device
#endif

static int me;

// Only PE 0 runs a row that is not collective.
template <class F> static void row(const char *name, size_t bytes, int times, bool is_collective, F once) {
    double micros[6];
    for (double &each : micros) {
        S(barrier_all)();
        auto started = std::chrono::steady_clock::now();
        for (int time = 0; time < times && (is_collective || me == 0); time++) once();
        each = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - started).count() / times;
    }
    std::sort(micros + 1, micros + 6);
    if (me == 0) printf("%-18s %10zu bytes %12.2f us\n", name, bytes, micros[3]), fflush(stdout);
}

int main() {
    cudaStream_t stream;
    cudaSetDevice(0), cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    S(init)();
    me = S(my_pe)();
    char *a = (char *)ALLOCATE(256 << 20), *b = (char *)ALLOCATE(256 << 20);
    if (!a || !b) return 1;
    for (size_t bytes : {8, 1 << 20, 16 << 20, 256 << 20}) {
        int times = bytes > 16 << 20 ? 50 : 500;
        row("copy", bytes, times, false, [&] { cudaMemcpyAsync(a, b, bytes, cudaMemcpyDefault, stream), cudaStreamSynchronize(stream); });
        row("put_quiet", bytes, times, false, [&] { S(putmem)(a, b, bytes, 1), S(quiet)(); });
        row("get", bytes, times, false, [&] { S(getmem)(a, b, bytes, 1); });
    }
    row("barrier", 0, 50, true, [] { S(barrier_all)(); });
    for (size_t bytes : {4 << 10, 4 << 20}) row("allocate_free", bytes, 20, true, [&] { S(free)(ALLOCATE(bytes)); });
    row("barrier_on_stream", 0, 50, true, [&] { X(barrier_all_on_stream)(stream), cudaStreamSynchronize(stream); });
    S(finalize)();
}
