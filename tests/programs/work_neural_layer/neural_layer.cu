// A dense layer on tensor cores through wmma, in half, bfloat16 and 8-bit integers, with a half2 activation.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>

#include "work.h"

using namespace nvcuda;

constexpr int N = 64;

template <class In, class Out> __global__ void dense(const In *inputs, const In *weights, Out *outputs) {
    wmma::fragment<wmma::matrix_a, 16, 16, 16, In, wmma::row_major> a;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, In, wmma::col_major> b;
    wmma::fragment<wmma::accumulator, 16, 16, 16, Out> sum;
    int row = blockIdx.x * 16, column = threadIdx.y * 16;
    wmma::fill_fragment(sum, Out(1));
    for (int k = 0; k < N; k += 16) {
        wmma::load_matrix_sync(a, inputs + row * N + k, N);
        wmma::load_matrix_sync(b, weights + column * N + k, N);
        wmma::mma_sync(sum, a, b, sum);
    }
    for (int i = 0; i < sum.num_elements; i++) sum.x[i] = sum.x[i] * Out(2);
    wmma::store_matrix_sync(outputs + row * N + column, sum, N, wmma::mem_row_major);
}

__global__ void leaky_relu(const float2 *sums, half2 *activations) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    half2 x = __float22half2_rn(sums[i]);
    activations[i] = __hmax2(x, __hfma2(x, __float2half2_rn(0.1f), __lowhigh2highlow(x) * __float2half2_rn(0.0f)));
}

// The values are small whole numbers, so the sums are exact in any order.
template <class In, class Out> std::vector<Out> run_layer(const char *name) {
    std::vector<In> values;
    for (int value : Random().integers(2 * N * N, 9)) values.push_back(In(float(value - 4)));
    DeviceBuffer<In> operands(values);
    DeviceBuffer<Out> outputs(N * N);
    dense<<<N / 16, dim3(32, N / 16)>>>(operands.data, operands.data + N * N, outputs.data);
    std::vector<Out> result = outputs.read();
    printf("%s: %g %g, checksum %08x\n", name, double(result[0]), double(result.back()), checksum(result));
    return result;
}

int main() {
    run_layer<signed char, int>("int8");
    run_layer<nv_bfloat16, float>("bfloat16");
    DeviceBuffer<float> sums(run_layer<half, float>("half"));
    DeviceBuffer<half2> activations(N * N / 2);
    leaky_relu<<<N * N / 256, 128>>>(reinterpret_cast<float2 *>(sums.data), activations);
    printf("activations %08x\n", checksum(activations.read()));
}
