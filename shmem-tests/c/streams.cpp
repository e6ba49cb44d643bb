// Leaves text in C++ streams, and ends the job with the status in the second argument. The first
// says how, and the third starts each PE's file name.
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <shmem.h>
#include <string>
#include <unistd.h>

static std::string how;
static std::ofstream file;

// It is destroyed before the streams are.
static struct Owner {
    ~Owner() {
        static long one = 1, total;
        if (how == "hanging" && shmem_my_pe() == 1) pause();
        if (how == "crashing" && shmem_my_pe() == 1) std::abort();
        shmem_barrier_all();
        shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &total, &one, 1);
        shmem_finalize();
    }
} owner;

int main(int, char **argv) {
    std::ios::sync_with_stdio(false);
    how = argv[1];
    shmem_init();
    const int me = shmem_my_pe();
    file.open(argv[3] + std::to_string(me));
    file << "written\n";
    std::cout << "printed\n";
    shmem_barrier_all();
    if (me == 1 && how == "killed") std::raise(SIGKILL);
    if (how == "all" || me == 1) shmem_global_exit(std::atoi(argv[2]));
    // PE 0 is outside the library, and the others are in it.
    for (volatile bool computes = me == 0; computes;) {}
    shmem_barrier_all();
}
