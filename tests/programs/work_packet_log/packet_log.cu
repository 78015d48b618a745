// Each thread packs readings into a packet on the device's heap, with a variadic function, and the threads hand their
// packets in by turns.
#include <stdarg.h>

#include <cuda/latch>

#include "work.h"

struct Position {
    short x, y, z;
};

// `kinds` has a letter for each further argument.
__device__ __noinline__ int pack(double *packet, const char *kinds, ...) {
    va_list rest;
    va_start(rest, kinds);
    int size = 0;
    for (; *kinds; kinds++) {
        if (*kinds == 'i') packet[size++] = va_arg(rest, int);
        if (*kinds == 'l') packet[size++] = va_arg(rest, long long);
        if (*kinds == 'd') packet[size++] = va_arg(rest, double);
        if (*kinds == 'p') packet[size++] = va_arg(rest, Position *)->z;
    }
    va_end(rest);
    return size;
}

__global__ void log_readings(const int *readings, double *log, int *misaligned) {
    using Latch = cuda::latch<cuda::thread_scope_block>;
    __shared__ alignas(Latch) char room[sizeof(Latch)];
    __shared__ int used;
    Latch *packed = reinterpret_cast<Latch *>(room);
    if (threadIdx.x == 0) new (packed) Latch(blockDim.x), used = 0;
    __syncthreads();

    int reading = readings[threadIdx.x], alignment = 32 << threadIdx.x % 4, size;
    Position position = {1, 2, short(reading % 100)};
    auto packet = static_cast<double *>(__nv_aligned_device_malloc(6 * sizeof(double), alignment));
    atomicAdd(misaligned, uintptr_t(packet) % alignment != 0);
    if (reading % 3 == 0) size = pack(packet, "");
    else if (reading % 3 == 1) size = pack(packet, "id", reading, reading / 8.0f);
    else size = pack(packet, "ilpidi", char(reading), (long long)reading << 33, &position, -reading, 0.25, 7);
    packed->arrive_and_wait();

    for (int turn = 0; turn < blockDim.x; turn++) {
        for (int index = 0; turn == threadIdx.x && index < size; index++) log[used++] = packet[index];
        __syncthreads();
    }
    free(packet);
}

int main() {
    const int threads = 96;
    DeviceBuffer<int> readings(Random().integers(threads, 10000)), misaligned(1);
    DeviceBuffer<double> log(6 * threads);
    log_readings<<<1, threads>>>(readings, log, misaligned);
    std::vector<double> values = log.read();
    for (int index = 0; index < 12; index++) printf("%g ", values[index]);
    printf("\nlog %08x, %d misaligned\n", checksum(values), misaligned.read()[0]);
}
