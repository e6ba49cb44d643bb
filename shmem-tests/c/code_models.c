/* Every kind of variable, small and large, wherever the code model and the linker put it. */
#include "check.h"

enum { LARGE = 1 << 14, LAST = LARGE - 1 };
const long large_constant[LARGE] = {[0] = 8, [LAST] = 9}, small_constant = 7;
long large_data[LARGE] = {[0] = 3, [LAST] = 4}, large_zeros[LARGE], small_data = 5, small_zero;
__attribute__((section("own_section"))) long in_own_section = 6;
static long lock;

static void is_readable(const long *variable, long value) {
    static long copy;
    long got = 0;
    CHECK(shmem_addr_accessible(variable, right));
    CHECK(shmem_long_g(variable, right) == value && shmem_long_g(variable, me) == value);
    CHECK(shmem_long_atomic_fetch(variable, right) == value);
    shmem_long_get(&got, variable, 1, right);
    CHECK(got == value);
    const long *direct = shmem_ptr(variable, right);
    CHECK(!direct || *direct == value);
    shmem_long_broadcast(SHMEM_TEAM_WORLD, &copy, variable, 1, 0);
    CHECK(copy == value);
    settle();
}

static void is_writable(long *variable, long value) {
    is_readable(variable, value);
    shmem_long_p(variable, 100 + me, right);
    shmem_long_wait_until(variable, SHMEM_CMP_EQ, 100 + left);
    settle();
    shmem_long_atomic_add(variable, 100, right);
    settle();
    CHECK(*variable == 200 + left);
}

int main(int argc, char **argv) {
    (void)argv;
    begin();
    if (argc > 1) shmem_long_p((long *)large_constant, 1, right);
    is_readable(&small_constant, 7);
    is_readable(large_constant, 8);
    is_readable(&large_constant[LAST], 9);
    is_writable(large_data, 3);
    is_writable(&large_data[LAST], 4);
    is_writable(&large_zeros[LAST], 0);
    is_writable(&small_data, 5);
    is_writable(&small_zero, 0);
    is_writable(&in_own_section, 6);

    shmem_long_sum_reduce(SHMEM_TEAM_WORLD, large_data, large_constant, LARGE);
    shmem_long_sum_reduce(SHMEM_TEAM_WORLD, large_zeros, large_data, LARGE);
    CHECK(large_zeros[0] == 8 * npes * npes && large_zeros[LAST] == 9 * npes * npes);
    shmem_set_lock(&lock), shmem_clear_lock(&lock);
    return end();
}
