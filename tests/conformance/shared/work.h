// What every one of the work_* programs needs: error checks, seeded data and device buffers.
#pragma once
#include <cuda_runtime.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <vector>

#define CHECK(call) check_status(call, #call, __LINE__)

inline void check_status(cudaError_t status, const char *call, int line) {
    if (status == cudaSuccess) return;
    printf("line %d: %s gave %s\n", line, call, cudaGetErrorName(status));
    exit(1);
}

inline int blocks_for(int count, int block) { return (count + block - 1) / block; }

struct Random {
    uint32_t state = 2463534242u;

    __host__ __device__ uint32_t next() {
        state ^= state << 13;
        state ^= state >> 17;
        return state ^= state << 5;
    }
    __host__ __device__ int below(int limit) { return next() % limit; }
    // In [-1, 1).
    __host__ __device__ float real() { return (next() >> 8) / 8388608.0f - 1; }

    std::vector<int> integers(size_t count, int limit) {
        std::vector<int> values(count);
        for (int &value : values) value = below(limit);
        return values;
    }
    std::vector<float> reals(size_t count) {
        std::vector<float> values(count);
        for (float &value : values) value = real();
        return values;
    }
};

// FNV-1a.
template <class T> uint32_t checksum(const std::vector<T> &values) {
    uint32_t hash = 2166136261u;
    auto bytes = reinterpret_cast<const unsigned char *>(values.data());
    for (size_t i = 0; i < values.size() * sizeof(T); i++) hash = (hash ^ bytes[i]) * 16777619u;
    return hash;
}

template <class T> class DeviceBuffer {
public:
    explicit DeviceBuffer(size_t count) : count(count) {
        CHECK(cudaMalloc(&data, count * sizeof(T)));
        CHECK(cudaMemset(data, 0, count * sizeof(T)));
    }
    explicit DeviceBuffer(const std::vector<T> &values) : count(values.size()) {
        CHECK(cudaMalloc(&data, count * sizeof(T)));
        CHECK(cudaMemcpy(data, values.data(), count * sizeof(T), cudaMemcpyHostToDevice));
    }
    DeviceBuffer(const DeviceBuffer &) = delete;
    ~DeviceBuffer() { CHECK(cudaFree(data)); }

    operator T *() const { return data; }

    std::vector<T> read() const {
        CHECK(cudaGetLastError());
        std::vector<T> values(count);
        CHECK(cudaMemcpy(values.data(), data, count * sizeof(T), cudaMemcpyDeviceToHost));
        return values;
    }

    T *data;
    size_t count;
};
