__global__ void overrun(int *out) {
    out[1 << 28] = 1;
}

int main() {
    int *out;
    cudaMalloc(&out, 64 * sizeof(int));
    overrun<<<1, 1>>>(out);
    cudaDeviceSynchronize();
}
