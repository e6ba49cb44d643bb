// One time step of the stencil, on `rows` rows of `size` cells that lie inside a rim of ghost cells.
extern "C" __global__ void heat_step(double *next, const double *old, unsigned long long rows, unsigned long long size) {
    const double rate = 0.2;
    unsigned long long pitch = size + 2;
    for (auto cell = blockIdx.x * 1ull * blockDim.x + threadIdx.x; cell < rows * size; cell += gridDim.x * blockDim.x) {
        auto at = (cell / size + 1) * pitch + cell % size + 1;
        next[at] = (1 - 4 * rate) * old[at] + rate * ((old[at - pitch] + old[at + pitch]) + (old[at - 1] + old[at + 1]));
    }
}
