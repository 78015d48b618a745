// One thread writes out of bounds, four inlined calls deep in a template.
#include <cstdio>

template <class T> struct View {
    T *data;
    long stride;

    __device__ void put(long index, T value) const {
        data[index] = value; // @put
    }

    __device__ void set(int row, int column, T value) const {
        put(row * stride + column, value); // @set
    }
};

template <class T> __device__ void mark(View<T> view, int row, int column) {
    view.set(row, column, T(1)); // @mark
}

template <class T, int Culprit> __device__ void visit(View<T> view, int row) {
    mark(view, threadIdx.x == Culprit ? row : 0, threadIdx.x); // @visit
}

template <class T, int Culprit> __global__ void fill(T *data, long stride) {
    visit<T, Culprit>(View<T>{data, stride}, blockIdx.x); // @fill
    // The warp waits for its write here, so a GPU still has it at the fault.
    __threadfence();
    __syncthreads();
}

int main() {
    float *data;
    cudaMalloc(&data, 256); // @allocate
    fill<float, 37><<<2, 64>>>(data, 1L << 34); // @launch
    cudaError_t status = cudaDeviceSynchronize();
    puts(cudaGetErrorName(status));
    return status == cudaSuccess ? 0 : 3;
}
