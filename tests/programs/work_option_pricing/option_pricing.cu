// Prices options by formula and by simulation. The last block to finish adds up the others' results.
#include "work.h"

constexpr int BLOCKS = 16, THREADS = 64, PATHS = 8;

struct Option {
    float spot, strike, years, rate, volatility;
};

__device__ unsigned finished;

__device__ double by_formula(Option o) {
    double spread = o.volatility * sqrt(double(o.years));
    double d = (log(double(o.spot) / o.strike) + o.rate * o.years) / spread + spread / 2;
    return o.spot * normcdf(d) - o.strike * exp(double(-o.rate * o.years)) * normcdf(d - spread);
}

__global__ void price(Option o, volatile float *partials, double2 *prices) {
    __shared__ float sums[THREADS];
    Random random{(blockIdx.x * THREADS + threadIdx.x + 1) * 2654435761u};
    float payoff = 0;
    for (int path = 0; path < PATHS; path++) {
        float radius = sqrtf(-2 * logf(0.5f - random.real() / 2)), normal = radius * cospif(random.real());
        float growth = (o.rate - o.volatility * o.volatility / 2) * o.years + o.volatility * sqrtf(o.years) * normal;
        payoff += fdimf(o.spot * expf(growth), o.strike);
    }
    sums[threadIdx.x] = payoff;
    for (int half = THREADS / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
    }
    if (threadIdx.x != 0) return;
    partials[blockIdx.x] = sums[0];
    __threadfence();
    if (atomicInc(&finished, BLOCKS - 1) != BLOCKS - 1) return;
    __threadfence();
    double total = 0;
    for (int block = 0; block < BLOCKS; block++) total += partials[block];
    *prices = {by_formula(o), total / (BLOCKS * THREADS * PATHS) * expf(-o.rate * o.years)};
}

int main() {
    DeviceBuffer<float> partials(BLOCKS);
    DeviceBuffer<double2> prices(1);
    for (float strike : {80, 100, 125}) {
        price<<<BLOCKS, THREADS>>>({100, strike, 1.5f, 0.03125f, 0.25f}, partials, prices);
        double2 result = prices.read()[0];
        printf("strike %3.0f: formula %.9f, simulated %.3f\n", strike, result.x, result.y);
    }
}
