// Work whose live data stays the same however long it runs. The arguments are its name and its length.
// It prints the most memory, in KiB, that its debugger has had.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

struct Padded {
    char tag;
    int value;
};

__global__ void churn(int count) {
    for (int i = 0; i < count; i++) {
        auto *volatile pair = (Padded *)malloc(2 * sizeof(Padded));
        pair[0].tag = 1;
        pair[0].value = i;
        memcpy(pair + 1, pair, sizeof(Padded));
        free(pair);
    }
}

__device__ __noinline__ int leaves(int count) { return count < 2 ? 1 : leaves(count / 2) ^ leaves(count - count / 2); }
__global__ void recurse(int count, int *out) { *out = leaves(count); }

__device__ unsigned lock, tickets;
__global__ void take_tickets() {
    __threadfence();
    atomicAdd(&tickets, 1);
}
__global__ void count_under_lock(int *count) {
    while (atomicCAS(&lock, 0, 1)) {}
    *count = blockIdx.x;
    __threadfence();
    atomicExch(&lock, 0);
}

static int status_field(int pid, const char *format) {
    char line[256];
    int value = 0;
    sprintf(line, "/proc/%d/status", pid);
    FILE *status = fopen(line, "r");
    while (status && fgets(line, sizeof line, status)) sscanf(line, format, &value);
    return value;
}

int main(int, char **argv) {
    auto wants = [&](const char *name) { return !strcmp(argv[1], name); };
    int count = atoi(argv[2]), *out;
    cudaMalloc(&out, sizeof(int));
    if (wants("heap")) churn<<<1, 32>>>(count / 32);
    if (wants("calls")) recurse<<<1, 1>>>(count, out);
    if (wants("tickets")) take_tickets<<<count, 1>>>();
    if (wants("lock")) count_under_lock<<<count, 1>>>(out);
    int error = cudaDeviceSynchronize();
    printf("peak: %d\n", status_field(status_field(getpid(), "TracerPid: %d"), "VmHWM: %d"));
    return error;
}
