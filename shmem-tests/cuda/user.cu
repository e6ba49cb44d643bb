// A user's kernels, which try each function of symheap.cuh.
#include "symheap.cuh"

using symheap::u64;

// words: 0 a value, 1 and 2 a pair, 3 a signal, 4 a counter, 5 a lock, 6 what is read back.
extern "C" __global__ void visit(symheap::bases team, u64 *words, int pe) {
    if (!symheap::ptr(team, words, pe)) return;
    u64 pair[2] = {(u64)team.my_pe, (u64)team.n_pes}, back;
    symheap::p(team, words, 100 + team.my_pe, pe);
    symheap::put_signal(team, words + 1, pair, 2, words + 3, 5, symheap::signal_add, pe);
    symheap::fetch_add(team, words + 4, 1, pe);
    u64 old = symheap::compare_swap(team, words + 5, 0, 7, pe);
    old += symheap::swap(team, words + 5, 9, pe);
    symheap::get(team, &back, words + 2, 1, pe);
    words[6] = old + back + symheap::g(team, words, pe);
}

extern "C" __global__ void twice(float *values, u64 count) {
    for (u64 i = 0; i < count; i++) values[i] *= 2;
}

extern "C" __global__ void stray(symheap::bases team, u64 *word) { symheap::p(team, word, 1, team.n_pes); }
