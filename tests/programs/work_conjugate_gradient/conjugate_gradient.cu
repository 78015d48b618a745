// Solves a tridiagonal system in one cooperative launch, with cooperative groups and grid-wide barriers.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include "work.h"

namespace cg = cooperative_groups;

constexpr int BLOCKS = 8, THREADS = 128, N = BLOCKS * THREADS, STEPS = 12;

__device__ double grid_sum(double value, double *partials) {
    cg::grid_group grid = cg::this_grid();
    auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    double sum = cg::reduce(warp, value, cg::plus<double>());
    if (warp.thread_rank() == 0) partials[grid.thread_rank() / 32] = sum;
    grid.sync();
    sum = cg::reduce(warp, partials[warp.thread_rank()], cg::plus<double>());
    grid.sync();
    return sum;
}

__global__ void solve(const float *b, double *x, double *direction, double *partials, double *residuals) {
    int i = cg::this_grid().thread_rank();
    double residual = direction[i] = b[i];
    double norm = grid_sum(residual * residual, partials);
    for (int step = 0; step < STEPS; step++) {
        double product = 3 * direction[i] - (i > 0 ? direction[i - 1] : 0) - (i < N - 1 ? direction[i + 1] : 0);
        double alpha = norm / grid_sum(direction[i] * product, partials);
        x[i] += alpha * direction[i];
        residual -= alpha * product;
        double next = grid_sum(residual * residual, partials);
        direction[i] = residual + next / norm * direction[i];
        norm = next;
        if (i == 0) residuals[step] = sqrt(norm);
        cg::this_grid().sync();
    }
}

int main() {
    DeviceBuffer<float> b(Random().reals(N));
    DeviceBuffer<double> x(N), direction(N), partials(N / 32), residuals(STEPS);
    void *arguments[] = {&b.data, &x.data, &direction.data, &partials.data, &residuals.data};
    CHECK(cudaLaunchCooperativeKernel(solve, BLOCKS, THREADS, arguments));
    for (double residual : residuals.read()) printf("%.8e\n", residual);
    printf("x[500] = %.9f\n", x.read()[500]);
}
