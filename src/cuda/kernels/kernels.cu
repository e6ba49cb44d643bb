// The library's own kernels. None waits for another PE, so PEs may share a GPU without MPS.

typedef unsigned long long u64;

#define EACH(i, count) \
    for (u64 i = blockIdx.x * (u64)blockDim.x + threadIdx.x; i < (count); i += gridDim.x * (u64)blockDim.x)

// Adds to a signal, after all that came before on the stream.
extern "C" __global__ void symheap_add(u64 *word, u64 value) {
    __threadfence_system();
    atomicAdd_system(word, value);
}

template <class T> __device__ void swap(T *a, T *b, u64 count) {
    EACH(i, count) {
        T first = a[i];
        a[i] = b[i];
        b[i] = first;
    }
}

// Exchanges two ranges of `len` bytes.
extern "C" __global__ void symheap_swap(char *a, char *b, u64 len) {
    u64 bits = (u64)a | (u64)b | len;
    if (bits % 8 == 0) swap((u64 *)a, (u64 *)b, len / 8);
    else if (bits % 4 == 0) swap((unsigned *)a, (unsigned *)b, len / 4);
    else swap(a, b, len);
}

// How a type is computed with: as itself, or as a float that is rounded after each step.
template <class T> struct Plain {
    typedef T Stored;
    static __device__ T widen(T x) { return x; }
    static __device__ T narrow(T x) { return x; }
};

struct Half {
    typedef unsigned short Stored;
#ifdef __CUDACC__
    static __device__ float widen(Stored x) { float y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x)); return y; }
    static __device__ Stored narrow(float x) { Stored y; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x)); return y; }
#else
    static float widen(Stored x) { return __builtin_bit_cast(_Float16, x); }
    static Stored narrow(float x) { return __builtin_bit_cast(Stored, (_Float16)x); }
#endif
};

struct Bfloat {
    typedef unsigned short Stored;
    static __device__ float widen(Stored x) { return __uint_as_float((unsigned)x << 16); }
    static __device__ Stored narrow(float x) {
        unsigned bits = __float_as_uint(x);
        return x != x ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    }
};

enum { SUM, MIN, MAX };

struct Reduction {
    const u64 *bases;
    u64 members, offset, count, op;

    template <class Type> __device__ void run() const {
        typedef typename Type::Stored Stored;
#pragma unroll 1
        EACH(i, count) {
            Stored all = ((const Stored *)(bases[0] + offset))[i];
#pragma unroll 1
            for (u64 pe = 1; pe < members; pe++) {
                auto a = Type::widen(all), b = Type::widen(((const Stored *)(bases[pe] + offset))[i]);
                // A NaN loses, as on the host.
                all = Type::narrow(op == SUM ? a + b : a != a || (op == MIN ? b < a : b > a) ? b : a);
            }
#pragma unroll 1
            for (u64 pe = 0; pe < members; pe++) ((Stored *)(bases[pe] + offset))[i] = all;
        }
    }

    // Sums wrap, which only unsigned types may do.
    template <class Signed, class Unsigned> __device__ void run(bool is_signed) const {
        if (is_signed && op != SUM) run<Plain<Signed>>();
        else run<Plain<Unsigned>>();
    }
};

// Combines `count` elements at `offset` of all members in the order of their ranks, and stores the
// result there on each. The types are i8, u8, i16, u16, i32, u32, i64,
// u64, f32, f64, f16 and bf16.
extern "C" __global__ void symheap_reduce(const u64 *bases, u64 members, u64 offset, u64 count, u64 type, u64 op) {
    Reduction reduction = {bases, members, offset, count, op};
    switch (type) {
    case 0: case 1: return reduction.run<signed char, unsigned char>(type == 0);
    case 2: case 3: return reduction.run<short, unsigned short>(type == 2);
    case 4: case 5: return reduction.run<int, unsigned>(type == 4);
    case 6: case 7: return reduction.run<long long, u64>(type == 6);
    case 8: return reduction.run<Plain<float>>();
    case 9: return reduction.run<Plain<double>>();
    case 10: return reduction.run<Half>();
    case 11: return reduction.run<Bfloat>();
    }
}
