// A test double of CUDA's driver. It proves nothing about CUDA, only about symheap's own logic.
//
// A device address faults if the CPU touches it; its bytes are mapped a fixed distance away. Each stream
// is a thread that starts late. Kernels are the real sources, compiled for one thread of the CPU.
//
//   DOUBLE_GPUS=N     the GPUs, of which none can reach another's memory (1)
//   DOUBLE_MEMORY=N   the MiB that each process may take (1024)
//   DOUBLE_READABLE   addresses do not fault, so that the kernel's sockets can stand for a NIC
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <tuple>
#include <vector>
#include <condition_variable>
#include <sys/mman.h>
#include <unistd.h>

static std::atomic<int> failure;
#define __global__
#define __device__
#define __trap() throw 719
#define __threadfence_system() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#define atomicAdd_system(at, value) __atomic_fetch_add(at, value, __ATOMIC_SEQ_CST)
#define atomicExch_system(at, value) __atomic_exchange_n(at, value, __ATOMIC_SEQ_CST)
#define atomicCAS_system __sync_val_compare_and_swap
#define __uint_as_float(x) __builtin_bit_cast(float, (unsigned)(x))
#define __float_as_uint(x) __builtin_bit_cast(unsigned, x)
static const struct { unsigned x; } blockIdx{0}, threadIdx{0}, blockDim{1}, gridDim{1};
#include "../../examples/heat_gpu/step.cu"
#include "../../src/cuda/kernels/kernels.cu"
#include "user.cu"

static long setting(const char *name, long usual) { return getenv(name) ? atol(getenv(name)) : usual; }

static const u64 SPACE = 1ull << 43, DISTANCE = getenv("DOUBLE_READABLE") ? 0 : SPACE, ALIGN = 64 << 20;
static const u64 START = ((u64)mmap(0, 2 * SPACE + ALIGN, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) + ALIGN) / ALIGN * ALIGN;
static std::atomic<u64> reserved, room(setting("DOUBLE_MEMORY", 1024) << 20);
static thread_local void *current;

static bool is_device(u64 at) { return at - START < SPACE; }
static char *bytes(u64 at) { return (char *)(is_device(at) ? at + DISTANCE : at); }
static void pause_until(std::function<bool()> ready) { while (!ready() && !failure) usleep(20); }

struct Stream {
    std::mutex lock;
    std::condition_variable more;
    std::deque<std::function<void()>> work;
    std::atomic<u64> given{0}, done{0};

    Stream() { std::thread([this] { for (;;) step(); }).detach(); }

    void step() {
        std::unique_lock held(lock);
        bool was_idle = work.empty();
        more.wait(held, [this] { return !work.empty(); });
        auto next = std::move(work.front());
        work.pop_front(), held.unlock();
        if (was_idle) usleep(50);
        try { if (!failure) next(); } catch (int error) { failure = error; }
        done++;
    }

    int add(std::function<void()> next) {
        std::lock_guard held(lock);
        return given++, work.push_back(next), more.notify_one(), failure;
    }

    int wait() { u64 end = given; return pause_until([&] { return done >= end; }), failure; }
};

static std::mutex &registry = *new std::mutex;
static std::vector<Stream *> &streams = *new std::vector<Stream *>;
static Stream *new_stream() { std::lock_guard held(registry); return streams.emplace_back(new Stream); }
static Stream &of(Stream *stream) { static Stream *null = new_stream(); return stream ? *stream : *null; }
struct Event { Stream *stream; u64 position; };
static bool has_passed(Event event) { return !event.stream || event.stream->done >= event.position; }

// A kernel's argument, with its addresses moved to where the bytes are.
static thread_local std::vector<u64> table;
static const u64 *moved(const u64 *bases, u64 count) {
    table.assign(bases, bases + count);
    for (u64 &base : table) base = (u64)bytes(base);
    return table.data();
}
template <class T> static T moved(T value) { return value; }
template <class T> static T *moved(T *at) { return (T *)bytes((u64)at); }
static symheap::bases moved(symheap::bases team) { return {moved(moved(team.table), team.n_pes), team.my_pe, team.n_pes}; }
static void reduce(const u64 *bases, u64 n, u64 at, u64 count, u64 type, u64 op) { symheap_reduce(moved(bases, n), n, at, count, type, op); }

typedef std::function<std::function<void()>(void **)> Kernel;
template <class... A> static Kernel kernel(void (*run)(A...)) {
    return [run](void **at) -> std::function<void()> {
        std::tuple<A...> copies{*(A *)*at++...};
        return [=] { std::apply([run](auto... each) { run(moved(each)...); }, copies); };
    };
}

struct Side { size_t x, y; int type; u64 host, device, array; size_t pitch; };
struct Copy { Side from, to; size_t width, height; };

// As in CUDA, pageable memory is read at once, and a copy to it ends before the call returns.
static int copy(u64 to, size_t to_pitch, u64 from, size_t from_pitch, size_t width, size_t height, Stream *stream, bool is_pinned) {
    auto early = std::make_shared<std::vector<char>>();
    if (!is_device(from) && !is_pinned) early->assign(bytes(from), bytes(from) + (height - 1) * from_pitch + width);
    of(stream).add([=] {
        for (size_t row = 0; row < height; row++)
            memmove(bytes(to) + row * to_pitch, (early->empty() ? bytes(from) : early->data()) + row * from_pitch, width);
    });
    return is_device(to) || is_pinned ? failure.load() : of(stream).wait();
}

static std::map<u64, u64> &pinned = *new std::map<u64, u64>;
static bool is_pinned(u64 at) {
    std::lock_guard held(registry);
    auto next = pinned.upper_bound(at);
    return next != pinned.begin() && at < (--next)->second;
}

#define CALL(name, ...) extern "C" int name(__VA_ARGS__)
#define IN_CONTEXT(result) { return !current ? 201 : (result); }
#define NOTHING(name) CALL(name, ...) { return 0; }
NOTHING(cuDevicePrimaryCtxRelease_v2) NOTHING(cuMemSetAccess) NOTHING(cuModuleUnload) NOTHING(cuStreamDestroy_v2) NOTHING(cuMemFree_v2)
CALL(cuInit, unsigned) { return setting("DOUBLE_GPUS", 1) ? 0 : 100; }
CALL(cuGetErrorName, int error, const char **text) { return *text = error == 719 ? "CUDA_ERROR_LAUNCH_FAILED" : "CUDA_ERROR", 0; }
CALL(cuGetErrorString, int error, const char **text) { return *text = error == 100 ? "no CUDA-capable device is detected" : "failure", 0; }
CALL(cuDeviceGetCount, int *count) { return *count = setting("DOUBLE_GPUS", 1), 0; }
CALL(cuDeviceGet, int *device, int ordinal) { return *device = ordinal, 0; }
CALL(cuDeviceGetAttribute, int *value, int attribute, int) { return *value = attribute != 115 /* memory pools */, 0; }
CALL(cuDeviceGetUuid_v2, char *uuid, int device) { return memset(uuid, 1 + device, 16), 0; }
CALL(cuDeviceCanAccessPeer, int *can, int, int) { return *can = 0; }
CALL(cuDevicePrimaryCtxRetain, long *context, int device) { return *context = 1 + device, 0; }
CALL(cuCtxGetCurrent, void **context) { return *context = current, 0; }
CALL(cuCtxSetCurrent, void *context) { return current = context, 0; }
CALL(cuCtxGetDevice, int *device) IN_CONTEXT((*device = (long)current - 1, 0))
CALL(cuCtxSynchronize) {
    for (Stream *stream : (std::lock_guard(registry), std::vector(streams))) stream->wait();
    return failure;
}
CALL(cuStreamCreate, Stream **stream, unsigned) IN_CONTEXT((*stream = new_stream(), 0))
CALL(cuStreamCreateWithPriority, Stream **stream, unsigned, int) { return cuStreamCreate(stream, 0); }
CALL(cuStreamQuery, Stream *stream) { return failure ? failure.load() : of(stream).done == of(stream).given ? 0 : 600; }
CALL(cuStreamSynchronize, Stream *stream) { return of(stream).wait(); }
CALL(cuEventCreate, Event **event, unsigned) IN_CONTEXT((*event = new Event{}, 0))
CALL(cuEventDestroy_v2, Event *event) { return delete event, 0; }
CALL(cuEventRecord, Event *event, Stream *stream) { return *event = {&of(stream), of(stream).given}, failure; }
CALL(cuEventQuery, Event *event) { return failure ? failure.load() : has_passed(*event) ? 0 : 600; }
CALL(cuStreamWaitEvent, Stream *stream, Event *event, unsigned) {
    return of(stream).add([then = *event] { pause_until([&] { return has_passed(then); }); });
}
CALL(cuStreamWriteValue64_v2, Stream *stream, u64 at, u64 value, unsigned) {
    return of(stream).add([=] { atomicExch_system((u64 *)bytes(at), value); });
}
CALL(cuStreamWaitValue64_v2, Stream *stream, u64 at, u64 value, unsigned how) {
    auto holds = [=](u64 found) { return how == 0 ? (long)(found - value) >= 0 : how == 1 ? found == value : (found & value) != 0; };
    return of(stream).add([=] { pause_until([&] { return holds(atomicAdd_system((u64 *)bytes(at), 0)); }); });
}
CALL(cuMemGetInfo_v2, size_t *free, size_t *total) { return *free = room, *total = setting("DOUBLE_MEMORY", 1024) << 20, 0; }
CALL(cuMemAddressReserve, u64 *at, size_t len, size_t, u64, u64) {
    return *at = START + reserved.fetch_add((len + ALIGN - 1) / ALIGN * ALIGN), is_device(*at + len) ? 0 : 2;
}
CALL(cuMemCreate, u64 *handle, size_t len, void *, u64) { return room -= len, ftruncate(*handle = memfd_create("gpu", MFD_CLOEXEC), len); }
CALL(cuMemRelease, u64 handle) { return close(handle); }
CALL(cuMemMap, u64 at, size_t len, size_t, u64 handle, u64) { return mmap(bytes(at), len, 3, MAP_SHARED | MAP_FIXED, handle, 0) == MAP_FAILED; }
CALL(cuMemUnmap, u64 at, size_t len) { return room += len, mprotect(bytes(at), len, PROT_NONE); }
CALL(cuMemExportToShareableHandle, int *descriptor, u64 handle, int, u64) { return *descriptor = dup(handle), 0; }
CALL(cuMemImportFromShareableHandle, u64 *handle, long descriptor, int) { return *handle = dup(descriptor), 0; }
CALL(cuMemAlloc_v2, u64 *at, size_t len) IN_CONTEXT(cuMemAddressReserve(at, len + 1, 0, 0, 0) || mprotect(bytes(*at), len, 3))
CALL(cuMemHostRegister_v2, u64 at, size_t len, unsigned) { std::lock_guard held(registry); return pinned[at] = at + len, 0; }
CALL(cuPointerGetAttribute, int *type, int, u64 at) { return is_device(at) ? (*type = 2, 0) : 1; }
CALL(cuMemsetD8Async, u64 at, char value, size_t len, Stream *stream) IN_CONTEXT(of(stream).add([=] { memset(bytes(at), value, len); }))
CALL(cuMemcpyAsync, u64 to, u64 from, size_t len, Stream *stream) IN_CONTEXT(copy(to, 0, from, 0, len, 1, stream, is_pinned(to) || is_pinned(from)))
CALL(cuMemcpyHtoDAsync_v2, u64 to, u64 from, size_t len, Stream *stream) { return cuMemcpyAsync(to, from, len, stream); }
CALL(cuMemcpyDtoHAsync_v2, u64 to, u64 from, size_t len, Stream *stream) { return cuMemcpyAsync(to, from, len, stream); }
CALL(cuMemcpy2DAsync_v2, Copy *c, Stream *stream)
    IN_CONTEXT(copy(c->to.device, c->to.pitch, c->from.device, c->from.pitch, c->width, c->height, stream, is_pinned(c->to.device) || is_pinned(c->from.device)))
CALL(cuModuleLoadData, long *module, const char *) IN_CONTEXT((*module = 1, 0))
CALL(cuModuleGetFunction, Kernel **found, long, const char *name) {
    static auto &all = *new std::map<std::string, Kernel>{
        {"symheap_add", kernel(symheap_add)}, {"symheap_swap", kernel(symheap_swap)}, {"symheap_reduce", kernel(reduce)},
        {"heat_step", kernel(heat_step)}, {"visit", kernel(visit)}, {"twice", kernel(twice)}, {"stray", kernel(stray)}};
    return *found = &all.at(name), 0;
}
CALL(cuLaunchKernel, Kernel *run, int, int, int, int, int, int, int, Stream *stream, void **arguments, void **)
    IN_CONTEXT(of(stream).add((*run)(arguments)))
