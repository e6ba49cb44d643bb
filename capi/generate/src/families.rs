//! Every family of routines, by OpenSHMEM's chapters.

use crate::routine::{Family, family};
use crate::types::*;

const ACTIVE_SET: &str = "int PE_start, int logPE_stride, int PE_size";

/// The contents of `shmem.h`, under their headings.
pub fn standard() -> Vec<(&'static str, Vec<Family>)> {
    vec![
        ("Setup, exit and queries", setup()),
        ("Memory management", memory()),
        ("Teams", teams()),
        ("Contexts and sessions", contexts()),
        ("Remote memory access", rma()),
        ("Atomic memory operations", atomics()),
        ("Signals", signals()),
        ("Collectives on teams", collectives()),
        ("Collectives on active sets", active_sets()),
        ("Point-to-point synchronisation", waits()),
        ("Ordering and locks", ordering()),
    ]
}

/// The contents of `shmemx.h`.
#[rustfmt::skip]
pub fn extensions() -> Vec<Family> {
    let mut all = vec![
        family("void *shmemx_malloc_on_team(shmem_team_t team, size_t size)", "memory::malloc_on"),
        family("void *shmemx_calloc_on_team(shmem_team_t team, size_t count, size_t size)", "memory::calloc_on"),
        family("void *shmemx_align_on_team(shmem_team_t team, size_t alignment, size_t size)", "memory::align_on"),
        family("void shmemx_free_on_team(shmem_team_t team, void *ptr)", "memory::free_on"),
        family("int shmemx_team_from_pe_list(const int *pes, int npes, shmem_team_t *new_team)", "teams::from_pe_list"),
        family("void shmemx_#_atomic_add(TYPE *dest, TYPE value, int pe)", "atomics::add::<TYPE>").over(FLOAT_AMO).with_context(),
        family("TYPE shmemx_#_atomic_fetch_add(TYPE *dest, TYPE value, int pe)", "atomics::fetch_add::<TYPE>").over(FLOAT_AMO).with_context(),
        family("void shmemx_heap_query(size_t *size, size_t *free_bytes, size_t *largest_free)", "memory::heap_query"),
        family("void shmemx_span_begin(const char *name)", "callers::span_begin"),
        family("void shmemx_span_end(void)", "callers::span_end"),
    ];
    all.extend(requests());
    all.extend(device());
    all
}

#[rustfmt::skip]
fn device() -> Vec<Family> {
    const ENDS: &str = "TYPE *dest, const TYPE *source";
    const SIGNAL: &str = "uint64_t *sig_addr, uint64_t signal, int sig_op";
    const LAST: &str = "shmemx_stream_t stream";
    let mut all = vec![
        family("void *shmemx_malloc_device(size_t size)", "device::memory::malloc"),
        family("void *shmemx_malloc_device_on_team(shmem_team_t team, size_t size)", "device::memory::malloc_on"),
        family("int shmemx_team_device_bases(shmem_team_t team, shmemx_bases_t *bases)", "device::memory::bases"),
        family(format!("void shmemx_signal_op_on_stream({SIGNAL}, int pe, {LAST})"), "device::rma::signal_on_stream"),
        family(format!("void shmemx_signal_wait_until_on_stream(uint64_t *sig_addr, int cmp, uint64_t cmp_value, {LAST})"), "device::rma::wait_on_stream"),
        family(format!("void shmemx_quiet_on_stream({LAST})"), "device::rma::quiet_on_stream"),
        family(format!("void shmemx_barrier_all_on_stream({LAST})"), "device::collectives::barrier_all"),
        family(format!("int shmemx_barrier_on_stream(shmem_team_t team, {LAST})"), "device::collectives::barrier"),
    ];
    for (name, suffix, more) in [("put", "", String::new()), ("get", "", String::new()), ("put", "_signal", format!("{SIGNAL}, "))] {
        let (rest, body) = (format!("{suffix}_on_stream({ENDS}, size_t nelems, {more}int pe, {LAST})"), format!("device::rma::{name}{suffix}_on_stream::<TYPE>"));
        all.push(family(format!("void shmemx_#_{name}{rest}"), &body).over(RMA));
        all.push(family(format!("void shmemx_{name}#{rest}"), &body).over(MEM));
    }
    for (name, rest) in MOVES.into_iter().filter(|(name, _)| ["broadcast", "fcollect", "alltoall"].contains(name)) {
        let (rest, body) = (format!("_on_stream(shmem_team_t team, {ENDS}, {rest}, {LAST})"), format!("device::collectives::{name}::<TYPE>"));
        all.push(family(format!("int shmemx_#_{name}{rest}"), &body).over(RMA));
        all.push(family(format!("int shmemx_{name}#{rest}"), &body).over(MEM));
    }
    for (name, operator, types, _) in REDUCTIONS.into_iter().filter(|(name, ..)| ["sum", "min", "max"].contains(name)) {
        let prototype = format!("int shmemx_#_{name}_reduce_on_stream(shmem_team_t team, {ENDS}, size_t nreduce, {LAST})");
        all.push(family(prototype, format!("device::collectives::reduce::<TYPE, {operator}>")).over(types));
    }
    all
}

#[rustfmt::skip]
fn requests() -> Vec<Family> {
    const FIRST: &str = "shmem_team_t team, TYPE *dest, const TYPE *source";
    const LAST: &str = "shmemx_request_t *request";
    let mut all = vec![
        family(format!("int shmemx_request_test({LAST})"), "requests::test"),
        family(format!("void shmemx_request_wait({LAST})"), "requests::wait"),
        family(format!("int shmemx_barrier_nb(shmem_team_t team, {LAST})"), "requests::barrier"),
    ];
    for (name, rest) in MOVES.into_iter().filter(|(name, _)| ["broadcast", "alltoall"].contains(name)) {
        let body = format!("requests::{name}::<TYPE>");
        all.push(family(format!("int shmemx_#_{name}_nb({FIRST}, {rest}, {LAST})"), &body).over(RMA));
        all.push(family(format!("int shmemx_{name}#_nb({FIRST}, {rest}, {LAST})"), &body).over(MEM));
    }
    for (name, operator, types, _) in REDUCTIONS {
        let body = format!("requests::reduce::<TYPE, {operator}>");
        all.push(family(format!("int shmemx_#_{name}_reduce_nb({FIRST}, size_t nreduce, {LAST})"), body).over(types));
    }
    all
}

#[rustfmt::skip]
fn setup() -> Vec<Family> {
    vec![
        family("void shmem_init(void)", "setup::init"),
        family("int shmem_init_thread(int requested, int *provided)", "setup::init_thread"),
        family("void shmem_finalize(void)", "setup::finalize"),
        family("SYMHEAP_NORETURN void shmem_global_exit(int status)", "exit::global_exit"),
        family("void shmem_query_initialized(int *initialized)", "setup::query_initialized"),
        family("void shmem_query_thread(int *provided)", "setup::query_thread"),
        family("int shmem_my_pe(void)", "setup::my_pe"),
        family("int shmem_n_pes(void)", "setup::n_pes"),
        family("int shmem_pe_accessible(int pe)", "address::pe_accessible"),
        family("int shmem_addr_accessible(const void *addr, int pe)", "address::accessible"),
        family("void *shmem_ptr(const void *dest, int pe)", "address::ptr"),
        family("void *shmem_team_ptr(shmem_team_t team, const void *dest, int pe)", "address::team_ptr"),
        family("void shmem_info_get_version(int *major, int *minor)", "setup::version"),
        family("void shmem_info_get_name(char *name)", "setup::name"),
        family("void shmem_pcontrol(int level, ...)", ""),
        family("void start_pes(int npes)", "setup::start_pes").deprecated(),
        family("int _my_pe(void)", "setup::my_pe").deprecated(),
        family("int _num_pes(void)", "setup::n_pes").deprecated(),
    ]
}

#[rustfmt::skip]
fn memory() -> Vec<Family> {
    vec![
        family("void *shmem_malloc(size_t size)", "memory::malloc"),
        family("void *shmem_malloc_with_hints(size_t size, long hints)", "memory::malloc_with_hints"),
        family("void *shmem_calloc(size_t count, size_t size)", "memory::calloc"),
        family("void *shmem_align(size_t alignment, size_t size)", "memory::align"),
        family("void *shmem_realloc(void *ptr, size_t size)", "memory::realloc"),
        family("void shmem_free(void *ptr)", "memory::free"),
        family("void *shmalloc(size_t size)", "memory::malloc").deprecated(),
        family("void *shmemalign(size_t alignment, size_t size)", "memory::align").deprecated(),
        family("void *shrealloc(void *ptr, size_t size)", "memory::realloc").deprecated(),
        family("void shfree(void *ptr)", "memory::free").deprecated(),
    ]
}

#[rustfmt::skip]
fn teams() -> Vec<Family> {
    let axis = |a| format!("const shmem_team_config_t *{a}_config, long {a}_mask, shmem_team_t *{a}_team");
    vec![
        family("int shmem_team_my_pe(shmem_team_t team)", "teams::my_pe"),
        family("int shmem_team_n_pes(shmem_team_t team)", "teams::n_pes"),
        family("int shmem_team_get_config(shmem_team_t team, long config_mask, shmem_team_config_t *config)", "teams::get_config"),
        family("int shmem_team_translate_pe(shmem_team_t src_team, int src_pe, shmem_team_t dest_team)", "teams::translate_pe"),
        family("int shmem_team_split_strided(shmem_team_t parent_team, int start, int stride, int size, \
                const shmem_team_config_t *config, long config_mask, shmem_team_t *new_team)", "teams::split_strided"),
        family(format!("int shmem_team_split_2d(shmem_team_t parent_team, int xrange, {}, {})", axis("xaxis"), axis("yaxis")), "teams::split_2d"),
        family("void shmem_team_destroy(shmem_team_t team)", "teams::destroy"),
    ]
}

#[rustfmt::skip]
fn contexts() -> Vec<Family> {
    vec![
        family("int shmem_ctx_create(long options, shmem_ctx_t *ctx)", "contexts::create"),
        family("int shmem_team_create_ctx(shmem_team_t team, long options, shmem_ctx_t *ctx)", "contexts::create_on"),
        family("void shmem_ctx_destroy(shmem_ctx_t ctx)", "contexts::destroy"),
        family("int shmem_ctx_get_team(shmem_ctx_t ctx, shmem_team_t *team)", "contexts::get_team"),
        family("void shmem_ctx_session_start(shmem_ctx_t ctx, long options, \
                const shmem_ctx_session_config_t *config, long config_mask)", "contexts::session_start"),
        family("void shmem_ctx_session_stop(shmem_ctx_t ctx)", "contexts::session_stop"),
    ]
}

/// The typed and the sized forms of the transfer `shmem_{verb}{suffix}`.
fn transfer(verb: &str, suffix: &str, rest: &str, sizes: Table, body: &str) -> [Family; 2] {
    let form = |name: String| {
        let prototype =
            format!("void shmem_{name}(TYPE *dest, const TYPE *source, {rest}, int pe)");
        family(prototype, format!("{body}::<TYPE>")).with_context()
    };
    [
        form(format!("#_{verb}{suffix}")).over(RMA).generic(),
        form(format!("{verb}#{suffix}")).over(sizes),
    ]
}

#[rustfmt::skip]
fn rma() -> Vec<Family> {
    let mut all = vec![
        family("void shmem_#_p(TYPE *dest, TYPE value, int pe)", "rma::p::<TYPE>").over(RMA).with_context().generic(),
        family("TYPE shmem_#_g(const TYPE *source, int pe)", "rma::g::<TYPE>").over(RMA).with_context().generic(),
    ];
    let strided = "ptrdiff_t dst, ptrdiff_t sst, size_t nelems";
    let blocks = "ptrdiff_t dst, ptrdiff_t sst, size_t bsize, size_t nblocks";
    for verb in ["put", "get"] {
        all.extend(transfer(verb, "", "size_t nelems", SIZES_AND_MEM, &format!("rma::{verb}")));
        all.extend(transfer(verb, "_nbi", "size_t nelems", SIZES_AND_MEM, &format!("rma::{verb}_nbi")));
        all.extend(transfer(&format!("i{verb}"), "", strided, SIZES, &format!("strided::i{verb}")));
        all.extend(transfer(&format!("ib{verb}"), "", blocks, SIZES, &format!("strided::ib{verb}")));
    }
    all
}

#[rustfmt::skip]
fn atomics() -> Vec<Family> {
    const VALUE: &str = "TYPE *dest, TYPE value";
    let operations = [
        ("fetch", "const TYPE *source", EXTENDED_AMO, Some("fetch")),
        ("set", VALUE, EXTENDED_AMO, Some("set")),
        ("swap", VALUE, EXTENDED_AMO, Some("swap")),
        ("compare_swap", "TYPE *dest, TYPE cond, TYPE value", AMO, Some("cswap")),
        ("fetch_inc", "TYPE *dest", AMO, Some("finc")),
        ("inc", "TYPE *dest", AMO, Some("inc")),
        ("fetch_add", VALUE, AMO, Some("fadd")),
        ("add", VALUE, AMO, Some("add")),
        ("fetch_and", VALUE, BITWISE_AMO, None),
        ("and", VALUE, BITWISE_AMO, None),
        ("fetch_or", VALUE, BITWISE_AMO, None),
        ("or", VALUE, BITWISE_AMO, None),
        ("fetch_xor", VALUE, BITWISE_AMO, None),
        ("xor", VALUE, BITWISE_AMO, None),
    ];
    let mut all = Vec::new();
    for (name, operands, types, old) in operations {
        let fetches = name.starts_with("fetch") || name.ends_with("swap");
        let result = if fetches { "TYPE" } else { "void" };
        let body = format!("atomics::{name}::<TYPE>");
        all.push(family(format!("{result} shmem_#_atomic_{name}({operands}, int pe)"), &body).over(types).with_context().generic());
        if fetches {
            let prototype = format!("void shmem_#_atomic_{name}_nbi(TYPE *fetch, {operands}, int pe)");
            all.push(family(prototype, format!("atomics::{name}_nbi::<TYPE>")).over(types).with_context().generic());
        }
        // The specification gives the old names fewer types, but programs use them with all.
        if let Some(old) = old {
            let old = family(format!("{result} shmem_#_{old}({operands}, int pe)"), &body).over(types).on_default_context();
            all.push(old.generic().deprecated());
        }
    }
    all.push(family("long shmem_swap(long *dest, long value, int pe)", "atomics::swap::<i64>").on_default_context().deprecated());
    all
}

#[rustfmt::skip]
fn signals() -> Vec<Family> {
    let rest = "size_t nelems, uint64_t *sig_addr, uint64_t signal, int sig_op";
    let mut all = vec![
        family("void shmem_signal_add(uint64_t *sig_addr, uint64_t signal, int pe)", "rma::signal_add").with_context().generic(),
        family("void shmem_signal_set(uint64_t *sig_addr, uint64_t signal, int pe)", "rma::signal_set").with_context().generic(),
        family("uint64_t shmem_signal_fetch(const uint64_t *sig_addr)", "waits::signal_fetch"),
        family("uint64_t shmem_signal_wait_until(uint64_t *sig_addr, int cmp, uint64_t cmp_value)", "waits::signal_wait_until"),
    ];
    all.extend(transfer("put", "_signal", rest, SIZES_AND_MEM, "rma::put_signal"));
    all.extend(transfer("put", "_signal_nbi", rest, SIZES_AND_MEM, "rma::put_signal_nbi"));
    all
}

/// The collectives that only move data, and their parameters after the two buffers.
const MOVES: [(&str, &str); 5] = [
    ("broadcast", "size_t nelems, int PE_root"),
    ("collect", "size_t nelems"),
    ("fcollect", "size_t nelems"),
    ("alltoall", "size_t nelems"),
    ("alltoalls", "ptrdiff_t dst, ptrdiff_t sst, size_t nelems"),
];

/// Each reduction, its operator, and its types on a team and on an active set.
const REDUCTIONS: [(&str, &str, Table, Table); 7] = [
    ("and", "And", BITWISE_REDUCE, OLD_BITWISE_REDUCE),
    ("or", "Or", BITWISE_REDUCE, OLD_BITWISE_REDUCE),
    ("xor", "Xor", BITWISE_REDUCE, OLD_BITWISE_REDUCE),
    ("max", "Max", ORDERED_REDUCE, OLD_ORDERED_REDUCE),
    ("min", "Min", ORDERED_REDUCE, OLD_ORDERED_REDUCE),
    ("sum", "Sum", ARITHMETIC_REDUCE, OLD_ARITHMETIC_REDUCE),
    ("prod", "Product", ARITHMETIC_REDUCE, OLD_ARITHMETIC_REDUCE),
];

#[rustfmt::skip]
fn collectives() -> Vec<Family> {
    const FIRST: &str = "shmem_team_t team, TYPE *dest, const TYPE *source";
    let mut all = vec![
        family("void shmem_barrier_all(void)", "collectives::barrier_all"),
        family("void shmem_sync_all(void)", "collectives::sync_all"),
        family("int shmem_team_sync(shmem_team_t team)", "collectives::sync"),
    ];
    for (name, rest) in MOVES {
        let body = format!("collectives::{name}::<TYPE>");
        all.push(family(format!("int shmem_#_{name}({FIRST}, {rest})"), &body).over(RMA).generic());
        all.push(family(format!("int shmem_{name}#({FIRST}, {rest})"), &body).over(MEM));
    }
    for (name, operator, types, _) in REDUCTIONS {
        let body = format!("collectives::reduce::<TYPE, {operator}>");
        all.push(family(format!("int shmem_#_{name}_reduce({FIRST}, size_t nreduce)"), body).over(types).generic());
    }
    for name in ["inscan", "exscan"] {
        let body = format!("collectives::{name}::<TYPE>");
        all.push(family(format!("int shmem_#_sum_{name}({FIRST}, size_t nelems)"), body).over(ARITHMETIC_REDUCE).generic());
    }
    all
}

#[rustfmt::skip]
fn active_sets() -> Vec<Family> {
    const FIRST: &str = "TYPE *dest, const TYPE *source";
    let mut all = vec![
        family(format!("void shmem_barrier({ACTIVE_SET}, long *pSync)"), "active_sets::barrier"),
        family(format!("void shmem_sync({ACTIVE_SET}, long *pSync)"), "active_sets::sync"),
    ];
    for (name, rest) in MOVES {
        let prototype = format!("void shmem_{name}#({FIRST}, {rest}, {ACTIVE_SET}, long *pSync)");
        all.push(family(prototype, format!("active_sets::{name}::<TYPE>")).over(OLD_SIZES));
    }
    for (name, operator, _, types) in REDUCTIONS {
        let prototype = format!("void shmem_#_{name}_to_all({FIRST}, int nreduce, {ACTIVE_SET}, TYPE *pWrk, long *pSync)");
        all.push(family(prototype, format!("active_sets::to_all::<TYPE, {operator}>")).over(types));
    }
    all.into_iter().map(Family::deprecated).collect()
}

#[rustfmt::skip]
fn waits() -> Vec<Family> {
    let mut all = vec![
        family("void shmem_wait_until(long *ivar, int cmp, long cmp_value)", "waits::wait_until::<i64>"),
        family("void shmem_wait(long *ivar, long cmp_value)", "waits::wait::<i64>").deprecated(),
        family("void shmem_#_wait(TYPE *ivar, TYPE cmp_value)", "waits::wait::<TYPE>").over(OLD_WAIT).deprecated(),
    ];
    for (verb, answer) in [("wait_until", "void"), ("test", "int")] {
        let prototype = format!("{answer} shmem_#_{verb}(TYPE *ivar, int cmp, TYPE cmp_value)");
        all.push(family(prototype, format!("waits::{verb}::<TYPE>")).over(WAIT).generic());
        for (form, result, indices) in [("all", answer, ""), ("any", "size_t", ""), ("some", "size_t", "size_t *indices, ")] {
            for (suffix, operand) in [("", "TYPE cmp_value"), ("_vector", "const TYPE *cmp_values")] {
                let prototype = format!("{result} shmem_#_{verb}_{form}{suffix}(TYPE *ivars, size_t nelems, {indices}const int *status, int cmp, {operand})");
                all.push(family(prototype, format!("waits::{verb}_{form}::<TYPE>")).over(WAIT).generic());
            }
        }
    }
    all
}

#[rustfmt::skip]
fn ordering() -> Vec<Family> {
    let mut all = vec![
        family("void shmem_fence(void)", "ordering::fence").with_context(),
        family("void shmem_quiet(void)", "ordering::quiet").with_context(),
        family("void shmem_pe_quiet(const int *target_pes, size_t npes)", "ordering::pe_quiet").with_context(),
        family("void shmem_set_lock(long *lock)", "ordering::set_lock"),
        family("int shmem_test_lock(long *lock)", "ordering::test_lock"),
        family("void shmem_clear_lock(long *lock)", "ordering::clear_lock"),
    ];
    for name in ["clear_cache_inv", "set_cache_inv", "udcflush"] {
        all.push(family(format!("void shmem_{name}(void)"), "ordering::cache").deprecated());
    }
    for name in ["clear_cache_line_inv", "set_cache_line_inv", "udcflush_line"] {
        all.push(family(format!("void shmem_{name}(void *dest)"), "ordering::cache_line").deprecated());
    }
    all
}
