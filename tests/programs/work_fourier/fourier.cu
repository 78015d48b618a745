// Finds the tones of a signal with an FFT in more dynamic shared memory than a kernel gets by default.
#include <cuComplex.h>

#include "work.h"

constexpr int LOG_N = 12, N = 1 << LOG_N;

__global__ void transform(const double *signal, double *magnitudes) {
    extern __shared__ cuDoubleComplex points[];
    for (int i = threadIdx.x; i < N; i += blockDim.x)
        points[__brev(i) >> (32 - LOG_N)] = make_cuDoubleComplex(signal[i], 0);
    for (int span = 1; span < N; span *= 2) {
        __syncthreads();
        for (int pair = threadIdx.x; pair < N / 2; pair += blockDim.x) {
            int k = pair % span, low = (pair - k) * 2 + k;
            cuDoubleComplex twiddle;
            sincospi(-double(k) / span, &twiddle.y, &twiddle.x);
            cuDoubleComplex even = points[low], odd = cuCmul(points[low + span], twiddle);
            points[low] = cuCadd(even, odd);
            points[low + span] = cuCsub(even, odd);
        }
    }
    __syncthreads();
    for (int i = threadIdx.x; i < N / 2; i += blockDim.x) magnitudes[i] = 2 * cuCabs(points[i]) / N;
}

int main() {
    std::vector<double> samples;
    Random random;
    for (int i = 0; i < N; i++) samples.push_back((i / 64 % 2 ? 1 : -1) + i % 16 / 8.0 + random.real() / 4);
    DeviceBuffer<double> signal(samples), magnitudes(N / 2);
    CHECK(cudaFuncSetAttribute(transform, cudaFuncAttributeMaxDynamicSharedMemorySize, N * sizeof(cuDoubleComplex)));

    cudaLaunchConfig_t launch = {dim3(1), dim3(256), N * sizeof(cuDoubleComplex)};
    CHECK(cudaLaunchKernelEx(&launch, transform, signal.data, magnitudes.data));
    std::vector<double> spectrum = magnitudes.read();
    for (int bin = 0; bin < N / 2; bin++) {
        if (spectrum[bin] > 0.17) printf("bin %4d: %.10f\n", bin, spectrum[bin]);
    }
}
