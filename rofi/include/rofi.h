/* The interface of ROFI 0.5, served by symheap. Link with -lrofi.
 *
 * A "region" is memory from rofi_alloc or rofi_sub_alloc. A place on another PE is always named by
 * the address of the same place in this PE's copy of the region. Local buffers may lie anywhere.
 *
 * Unless noted, a function returns 0, or prints the reason and returns -1. `flags` is ignored.
 * Any thread may call any function, but one at a time makes a collective call on the same PEs.
 */
#ifndef ROFI_H
#define ROFI_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Defined for programs that name it. No function returns it. */
#define ROFI_ERR_ALLOC 0x01

typedef enum {
    ROFI_DATATYPE_INT8 = 0,
    ROFI_DATATYPE_UINT8 = 1,
    ROFI_DATATYPE_INT16 = 2,
    ROFI_DATATYPE_UINT16 = 3,
    ROFI_DATATYPE_INT32 = 4,
    ROFI_DATATYPE_UINT32 = 5,
    ROFI_DATATYPE_INT64 = 6,
    ROFI_DATATYPE_UINT64 = 7,
    ROFI_DATATYPE_FLOAT = 8,
    ROFI_DATATYPE_DOUBLE = 9,
    ROFI_DATATYPE_FLOAT_COMPLEX = 10,
    ROFI_DATATYPE_DOUBLE_COMPLEX = 11
} rofi_datatype_t;

typedef enum {
    ROFI_ATOMIC_OP_MIN = 0,       /* not for complex types */
    ROFI_ATOMIC_OP_MAX = 1,       /* not for complex types */
    ROFI_ATOMIC_OP_SUM = 2,
    ROFI_ATOMIC_OP_PROD = 3,
    ROFI_ATOMIC_OP_LOR = 4,       /* target || value */
    ROFI_ATOMIC_OP_LAND = 5,      /* target && value */
    ROFI_ATOMIC_OP_BOR = 6,       /* integers only */
    ROFI_ATOMIC_OP_BAND = 7,      /* integers only */
    ROFI_ATOMIC_OP_LXOR = 8,      /* !target != !value */
    ROFI_ATOMIC_OP_BXOR = 9,      /* integers only */
    ROFI_ATOMIC_OP_READ = 10,     /* rofi_atomic_fetch only */
    ROFI_ATOMIC_OP_CSWAP = 11,    /* stores value if compare == target */
    ROFI_ATOMIC_OP_CSWAP_NE = 12, /* ... if compare != target */
    ROFI_ATOMIC_OP_CSWAP_LE = 13, /* ... if compare <= target; this and the next three: not complex */
    ROFI_ATOMIC_OP_CSWAP_LT = 14, /* ... if compare < target */
    ROFI_ATOMIC_OP_CSWAP_GE = 15, /* ... if compare >= target */
    ROFI_ATOMIC_OP_CSWAP_GT = 16, /* ... if compare > target */
    ROFI_ATOMIC_OP_MSWAP = 17,    /* stores the bits of value that are set in compare; integers only */
    ROFI_ATOMIC_OP_WRITE = 18
} rofi_atomic_op_t;

/* Joins the job. Each argument is NULL or a list of names split at ';', most wanted first. Collective. */
int rofi_init(char *providers, char *domains);
/* Completes this PE's operations and leaves the job. Collective. */
int rofi_finit(void);
/* The number of PEs, and this one's rank. */
unsigned int rofi_get_size(void);
unsigned int rofi_get_id(void);

/* Allocates a zeroed region on every PE. Collective. */
int rofi_alloc(size_t size, unsigned long flags, void **region);
/* Allocates one on the listed PEs, which alone make the call. */
int rofi_sub_alloc(size_t size, unsigned long flags, void **region, uint64_t *pes, uint64_t count);
/* Gives up this PE's hold on a region, without waiting for any other PE. */
int rofi_release(void *region);
int rofi_sub_release(void *region, uint64_t *pes, uint64_t count);
/* The address that a place has in the process of `pe`, and the way back. NULL if there is none. */
void *rofi_get_remote_addr(void *local, unsigned int pe);
void *rofi_get_local_addr_from_remote_addr(void *remote, unsigned int pe);

/* These start a transfer, which uses the local buffer until rofi_wait returns. */
int rofi_put(void *target, void *from, size_t size, unsigned int pe, unsigned long flags);
int rofi_get(void *into, void *target, size_t size, unsigned int pe, unsigned long flags);
/* These return when the transfer is complete. */
int rofi_iput(void *target, void *from, size_t size, unsigned int pe, unsigned long flags);
int rofi_iget(void *into, void *target, size_t size, unsigned int pe, unsigned long flags);

/* Completes the puts, gets and atomics that this PE has started. */
int rofi_wait(void);
/* Sends what is buffered and serves other PEs, without waiting. */
int rofi_flush(void);
/* rofi_wait, and then a wait for all PEs. */
void rofi_barrier(void);

/* Returns when `from` may be changed, which for a long message is when it has been received. */
int rofi_send(unsigned int pe, void *from, size_t size, unsigned long flags);
/* Waits for a message from any PE. One that is longer than `size` is an error, and stays queued. */
int rofi_recv(void *into, size_t size, unsigned long flags);

/* 1 if there are atomics. */
int rofi_has_atomics(void);
/* 0 if rofi_atomic_op, rofi_atomic_fetch or rofi_compare_atomic takes the pair; else -1, silently. */
int rofi_query_atomic(rofi_datatype_t type, rofi_atomic_op_t op);
int rofi_query_fetch_atomic(rofi_datatype_t type, rofi_atomic_op_t op);
int rofi_query_compare_atomic(rofi_datatype_t type, rofi_atomic_op_t op);
/* These start an operation on each of `count` elements, which must be aligned to their size.
 * The values from before are in `old` when rofi_wait returns. For a read, `values` may be NULL. */
ssize_t rofi_atomic_op(void *target, const void *values, size_t count, rofi_datatype_t type,
                       rofi_atomic_op_t op, unsigned int pe);
ssize_t rofi_atomic_fetch(void *target, const void *values, void *old, size_t count,
                          rofi_datatype_t type, rofi_atomic_op_t op, unsigned int pe);
ssize_t rofi_compare_atomic(void *target, const void *values, const void *compare, void *old,
                            size_t count, rofi_datatype_t type, rofi_atomic_op_t op, unsigned int pe);

#ifdef __cplusplus
}
#endif

#endif
