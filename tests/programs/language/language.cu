// The C++ that kernels are written in: templates, methods, inlining, lambdas, recursion and every state space.
#include <cstdio>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace geometry {
enum class Shape { Circle, Square = 4 };

struct Tagged {
    unsigned low : 3, high : 5;
};

struct Particle : Tagged {
    float4 position;
    Shape shape;

    __device__ float energy(const float &scale) const {
        float square = position.x * position.x;  // @method
        return square * scale;
    }
};

template <class T> __device__ T twice(T value) {
    return value + value;  // @twice
}
}  // namespace geometry

__constant__ int weights[4] = {2, 3, 5, 7};
__device__ int visits = 40;

__device__ __forceinline__ int clamp(int value, int limit) {
    int over = value - limit;  // @inlined
    return over > 0 ? limit : value;
}

__host__ __device__ int factorial(int n) {
    if (n <= 1) return 1;         // @factorial
    return n * factorial(n - 1);  // @recursion
}

template <int Width> __global__ void tour(geometry::Particle particle, int *out) {
    __shared__ int tile[Width];
    int me = threadIdx.x;  // @first
    tile[me] = me * weights[me % 4];
    __syncthreads();                     // @barrier
    int mirrored = tile[Width - 1 - me];  // @after_barrier
    __half half = __float2half(me * 0.5f);
    __nv_bfloat16 brain = __float2bfloat16(me + 0.25f);
    int bounded = clamp(mirrored, 100);  // @call_inlined
    if (me % 2 == 0) {                   // @branch
        bounded += geometry::twice(me);  // @even
    } else {
        bounded -= geometry::twice(1.5f);  // @odd
    }
    float energy = particle.energy(2);  // @joined
    auto add = [&](int step) {
        bounded += step;  // @lambda
    };
    for (int round = 0; round < 3; round++) {  // @loop
        add(round);                            // @loop_body
    }
    int product = factorial(4);  // @after_loop
    out[blockIdx.x * Width + me] = bounded + product + energy + (float)half + (float)brain;
    atomicAdd(&visits, 1);  // @last
}

int main() {
    geometry::Particle particle;
    particle.low = 5, particle.high = 17, particle.position = {1.5f, 2, 3, 4}, particle.shape = geometry::Shape::Square;
    int *out, first[2];
    cudaMalloc(&out, 100 * 64 * sizeof(int));
    tour<64><<<100, 64>>>(particle, out);  // @launch
    tour<32><<<1, 32>>>(particle, out);
    cudaMemcpy(first, out, sizeof first, cudaMemcpyDeviceToHost);
    printf("%d %d %d\n", first[0], first[1], factorial(3));  // @print
}
