// Small kernels for watchpoints, going backwards and the checks at the prompt. argv[1] adds a faulty step.
#include <cstdio>
#include <cstring>

__device__ int audits;

__device__ int with_fee(int amount) {
    int fee = amount / 10; // @fee
    return amount - fee;   // @net
}

__global__ void settle(int *balances, int *total) {
    __shared__ int staged[64];
    int t = threadIdx.x;              // @first
    int amount = 100 + t;             // @amount
    amount = with_fee(amount);        // @call
    staged[t] = amount;               // @stage
    __syncthreads();
    balances[(t + 7) % 64] = staged[63 - t]; // @store
    __syncthreads();
    if (t == 0) printf("settled\n"); // @print
    if (t == 40) audits = 3;         // @audit
    atomicAdd(total, 1);             // @count
}

__global__ void shares(const int *balances, float *out) {
    float excess = balances[threadIdx.x] - 100;
    out[threadIdx.x] = excess / excess; // @divide
}

__global__ void overrun(int *balances) {
    balances[threadIdx.x + 1] = 0; // @overrun
}

__global__ void collide(int *total) {
    *total += threadIdx.x + 1; // @collide
}

__global__ void give_up() {
    __trap(); // @trap
}

int launches;

int main(int argc, char **argv) {
    auto wants = [&](const char *step) { return argc > 1 && strstr(argv[1], step); };
    int *balances, *total;
    float *ratios;
    cudaMalloc(&balances, 64 * sizeof(int)); // @balances
    cudaMalloc(&total, sizeof(int));         // @total
    cudaMalloc(&ratios, 64 * sizeof(float)); // @ratios
    cudaMemset(balances, 0, 64 * sizeof(int));
    cudaMemset(total, 0, sizeof(int));
    settle<<<1, 64>>>(balances, total); // @launch
    launches++;
    shares<<<1, 64>>>(balances, ratios); // @launch_shares
    if (wants("collide")) collide<<<1, 64>>>(total);    // @launch_collide
    if (wants("overrun")) overrun<<<1, 64>>>(balances); // @launch_overrun
    if (wants("trap")) give_up<<<1, 1>>>();             // @launch_trap
    cudaDeviceSynchronize();
    cudaFree(ratios);                     // @free
    if (wants("twice")) cudaFree(ratios); // @free_again
    return wants("status") ? 7 : 0;       // @end
}
