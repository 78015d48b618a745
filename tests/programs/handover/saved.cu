// Launches to save on a GPU. With an argument, the third look-up has a wild index.
#include <cstdio>

struct Table {
    const float *values;
    const long *indices;
};

__constant__ float sharpness;

__global__ void soften(float *values, int count) {
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= count) return;
    float power;
    asm("ex2.approx.f32 %0, %1;" : "=f"(power) : "f"(values[index] * sharpness));
    values[index] = power / (power + 1);
}

__global__ void look_up(float *out, const Table *table) {
    long index = table->indices[threadIdx.x];
    out[threadIdx.x] = table->values[index];  // @load
}

int main(int count, char **) {
    float start[200], *values, *out, third = 1.0f / 3, first;
    long order[32], *indices;
    Table *table;
    for (int i = 0; i < 200; i++) start[i] = i / 7.0f - 9;
    cudaMalloc(&values, sizeof start);
    cudaMalloc(&indices, sizeof order);
    cudaMalloc(&out, 32 * sizeof(float));
    cudaMallocManaged(&table, sizeof *table);
    *table = {values, indices};
    cudaMemcpy(values, start, sizeof start, cudaMemcpyHostToDevice);
    cudaMemcpyToSymbol(sharpness, &third, sizeof third);
    soften<<<2, 128>>>(values, 200);
    for (int round = 0; round < 4; round++) {
        for (int i = 0; i < 32; i++) order[i] = round * 32 + i;
        if (count > 1 && round == 2) order[5] = 1L << 36;
        if (cudaMemcpy(indices, order, sizeof order, cudaMemcpyHostToDevice)) break;
        look_up<<<1, 32>>>(out, table);
    }
    cudaError_t error = cudaMemcpy(&first, out, sizeof first, cudaMemcpyDeviceToHost);
    error ? printf("%s\n", cudaGetErrorName(error)) : printf("%.4f\n", first);
    return error != cudaSuccess;
}
