// Put, get, atomics and signals from CUDA kernels, on the PEs whose device memory this one maps.
//
// A kernel takes the team's table of bases as an argument, by value: `Stream::bases` in Rust, or
// `shmemx_team_device_bases` in C. Addresses are those of this PE's copy of a device object of that team.
// The header needs no other, and no device linking.
#ifndef SYMHEAP_CUH
#define SYMHEAP_CUH

#ifndef SYMHEAP_HAVE_BASES
#define SYMHEAP_HAVE_BASES
typedef struct {
    const unsigned long long *table;
    int my_pe, n_pes;
} shmemx_bases_t;
#endif

namespace symheap {

typedef shmemx_bases_t bases;
typedef unsigned long long u64;

// Lets a value of another type convert, as a literal should.
template <class T> struct same { typedef T type; };

// Where member `pe`'s copy lies. It is null if there is no such member, or this PE does not map it.
template <class T> __device__ inline T *ptr(bases team, T *local, int pe) {
    if (pe < 0 || pe >= team.n_pes || team.table[pe] == 0) return 0;
    return (T *)((u64)local - team.table[team.my_pe] + team.table[pe]);
}

// The same for a member that must be mapped. If it is not, the kernel fails, which ends the job.
template <class T> __device__ inline T *on(bases team, T *local, int pe) {
    T *remote = ptr(team, local, pe);
    if (!remote) __trap();
    return remote;
}

template <class T> __device__ inline void p(bases team, T *dest, typename same<T>::type value, int pe) {
    *on(team, dest, pe) = value;
}

template <class T> __device__ inline T g(bases team, const T *source, int pe) {
    return *on(team, source, pe);
}

// The calling thread copies all the elements.
template <class T> __device__ inline void put(bases team, T *dest, const T *source, u64 count, int pe) {
    dest = on(team, dest, pe);
    for (u64 i = 0; i < count; i++) dest[i] = source[i];
}

template <class T> __device__ inline void get(bases team, T *dest, const T *source, u64 count, int pe) {
    source = on(team, source, pe);
    for (u64 i = 0; i < count; i++) dest[i] = source[i];
}

// Every PE sees this thread's earlier puts before its later ones.
__device__ inline void fence() { __threadfence_system(); }

// These take the types that CUDA's own atomics take, and return the value from before.
template <class T> __device__ inline T fetch_add(bases team, T *dest, typename same<T>::type value, int pe) {
    return atomicAdd_system(on(team, dest, pe), value);
}

template <class T> __device__ inline T swap(bases team, T *dest, typename same<T>::type value, int pe) {
    return atomicExch_system(on(team, dest, pe), value);
}

template <class T>
__device__ inline T compare_swap(bases team, T *dest, typename same<T>::type expected, typename same<T>::type value, int pe) {
    return atomicCAS_system(on(team, dest, pe), expected, value);
}

enum signal_op { signal_set, signal_add };

// Updates a word of 64 bits. Whoever sees that also sees this thread's earlier puts.
template <class W> __device__ inline void signal(bases team, W *word, u64 value, signal_op op, int pe) {
    static_assert(sizeof(W) == 8, "a signal is a word of 64 bits");
    fence();
    if (op == signal_set) swap(team, (u64 *)word, value, pe);
    else fetch_add(team, (u64 *)word, value, pe);
}

template <class T, class W>
__device__ inline void put_signal(bases team, T *dest, const T *source, u64 count, W *word, u64 value, signal_op op, int pe) {
    put(team, dest, source, count, pe);
    signal(team, word, value, op, pe);
}

// Reads this PE's own signal. Do not spin on it if PEs share a GPU: wait on the stream instead.
template <class W> __device__ inline u64 signal_fetch(const W *word) {
    static_assert(sizeof(W) == 8, "a signal is a word of 64 bits");
    u64 value = *(const volatile u64 *)word;
    fence();
    return value;
}

} // namespace symheap
#endif
