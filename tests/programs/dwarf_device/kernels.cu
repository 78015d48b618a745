// One of each thing that device debug information describes.
#include <cuda_runtime.h>

struct Pair {
    int first;
    double second;
};

__device__ int counter = 7;
__constant__ float weights[4] = {1, 2, 3, 4};

__device__ __forceinline__ int triple(int value) {
    int tripled = value * 3; // @triple
    return tripled + counter;
}

__device__ __forceinline__ int nested(int value) {
    return triple(value) ^ counter; // @nested
}

__host__ __device__ int both(int value) {
    return value + 1; // @both
}

__device__ __noinline__ double weigh(Pair pair, const float *scale, char tag) {
    float parts[3]; // @weigh
    for (int i = 0; i < 3; i++) { // @loop
        parts[i] = weights[i] * *scale; // @part
    }
    return parts[pair.first] + pair.second + tag; // @weighed
}

__device__ int choose(int which, int rounds) {
    int chosen = which + 10;
    for (int round = 0; round < rounds; round++) {
        if (which > round) {
            chosen = which * 3;
            counter += chosen; // @then
        } else {
            counter -= chosen; // @else
        }
        counter++; // @join
    }
    return chosen; // @chosen
}

int on_host(int value) {
    return value - 1; // @host_only
}

__device__ int count_up(int first, int last) {
    int at = first;
    counter = 0; // @count_from
    while (at < last) {
        counter += at++; // @counting
    }
    return at; // @counted
}

namespace ns {
enum class Shape { round, square };

struct Base {
    int base;
};

struct Shared {
    int shared;
};

struct Derived : Base, virtual Shared {
    union {
        Shape shape;
        int number;
    };
};

__device__ int classes(int number) {
    Derived derived;
    derived.number = number;
    return derived.shape == Shape::square; // @classes
}

template <typename T> __global__ void scale(T *data, T factor) {
    data[threadIdx.x] *= factor; // @scale
}
} // namespace ns

__global__ void gather(float *out, Pair pair, int count) { // @gather
    __shared__ float tile[32];
    int me = threadIdx.x; // @me
    tile[me] = out[me];
    __syncthreads();
    // @blank
    long wide = nested(me); // @call
    float picked = me < count && count > 1 ? tile[me] : tile[0]; // @pick
    out[me] = weigh(pair, &picked, 'x') + wide + both(me) + choose(me, count_up(me, ns::classes(count))); // @store
}

int main() {
    gather<<<1, 32>>>(nullptr, Pair{1, 2}, 3);
    ns::scale<<<1, 32>>>(static_cast<float *>(nullptr), 2.0f);
    ns::scale<<<1, 32>>>(static_cast<int *>(nullptr), 2);
    return both(-1);
}
