/* What Rust cannot express: long double and a variadic routine. */
#include <pshmem.h>
#include <stdbool.h>
#include <string.h>

_Static_assert(sizeof(long) == 8 && sizeof(long double) == 16, "symheap needs 64-bit Linux");

#define ALIAS(name) extern __typeof__(p##name) name __attribute__((weak, alias("p" #name)))

/* Defined in src/native.rs. */
void symheap_longdouble_p(bool ctx_given, shmem_ctx_t, long double *, const long double *, int pe);
void symheap_longdouble_g(bool ctx_given, shmem_ctx_t, long double *, const long double *, int pe);

static void put(bool ctx_given, shmem_ctx_t ctx, long double *dest, long double value, int pe) {
    /* An x87 store leaves six bytes unwritten, and all sixteen are sent. */
    long double padded;
    memset(&padded, 0, sizeof padded);
    *(volatile long double *)&padded = value;
    symheap_longdouble_p(ctx_given, ctx, dest, &padded, pe);
}

static long double get(bool ctx_given, shmem_ctx_t ctx, const long double *source, int pe) {
    long double value;
    symheap_longdouble_g(ctx_given, ctx, &value, source, pe);
    return value;
}

void pshmem_longdouble_p(long double *dest, long double value, int pe) {
    put(false, SHMEM_CTX_DEFAULT, dest, value, pe);
}
ALIAS(shmem_longdouble_p);

void pshmem_ctx_longdouble_p(shmem_ctx_t ctx, long double *dest, long double value, int pe) {
    put(true, ctx, dest, value, pe);
}
ALIAS(shmem_ctx_longdouble_p);

long double pshmem_longdouble_g(const long double *source, int pe) {
    return get(false, SHMEM_CTX_DEFAULT, source, pe);
}
ALIAS(shmem_longdouble_g);

long double pshmem_ctx_longdouble_g(shmem_ctx_t ctx, const long double *source, int pe) {
    return get(true, ctx, source, pe);
}
ALIAS(shmem_ctx_longdouble_g);

/* The specification gives this routine a meaning only in a profiler that replaces it. */
void pshmem_pcontrol(int level, ...) { (void)level; }
ALIAS(shmem_pcontrol);

/* Reduction operators: *left becomes the result. */
#define OPERATOR(name, type, result)                    \
    void symheap_##name(type *left, const type *right); \
    void symheap_##name(type *left, const type *right) { \
        type a = *left, b = *right;                     \
        *left = result;                                 \
    }

OPERATOR(longdouble_sum, long double, a + b)
OPERATOR(longdouble_prod, long double, a * b)
OPERATOR(longdouble_max, long double, b > a || a != a ? b : a)
OPERATOR(longdouble_min, long double, b < a || a != a ? b : a)
