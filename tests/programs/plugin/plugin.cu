// Built into a library that loader.c opens while it runs.
__global__ void multiples(int *out, int factor) {
    int product = threadIdx.x * factor;
    out[threadIdx.x] = product;  // @store
}

extern "C" int last_multiple(int factor) {
    int host[8] = {}, *out;
    cudaMalloc(&out, sizeof host);
    multiples<<<1, 8>>>(out, factor);
    cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
    cudaFree(out);
    return host[7];
}
