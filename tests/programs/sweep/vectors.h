// Inputs for the libraries' algorithms, and comparisons with what the host computes.
#pragma once
#include <algorithm>
#include <numeric>
#include <vector>

#include "cases.h"

// Several tiles of any algorithm, the last of them partly filled.
constexpr int N = 13001;

template <class T = int> std::vector<T> scattered(int range, int size = N, unsigned state = 1) {
    std::vector<T> values(size);
    for (T &value : values) value = T(((state = state * 1664525 + 1013904223) >> 8) % range);
    return values;
}

template <class T> std::vector<T> sorted(std::vector<T> values) {
    std::sort(values.begin(), values.end());
    return values;
}

template <class T, class Keep> std::vector<T> those(const std::vector<T> &values, Keep keep) {
    std::vector<T> kept;
    std::copy_if(values.begin(), values.end(), std::back_inserter(kept), keep);
    return kept;
}

template <class T> std::vector<T> without_repeats(std::vector<T> values) {
    values.erase(std::unique(values.begin(), values.end()), values.end());
    return values;
}

template <class T> std::vector<T> running_sums(std::vector<T> values) {
    std::partial_sum(values.begin(), values.end(), values.begin());
    return values;
}

template <class T> void expect_all(const T *device, const std::vector<T> &wanted) {
    std::vector<T> found(wanted.size());
    cudaMemcpy(found.data(), device, found.size() * sizeof(T), cudaMemcpyDeviceToHost);
    expect(std::mismatch(found.begin(), found.end(), wanted.begin()).first - found.begin(), wanted.size());
}

// Device memory that is left unwritten unless it is given values, so that the checks see what a library reads of it.
template <class T> struct Buffer {
    T *data;
    explicit Buffer(size_t size = N) { cudaMalloc(&data, size * sizeof(T)); }
    Buffer(const std::vector<T> &values) : Buffer(values.size()) {
        cudaMemcpy(data, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice);
    }
    Buffer(const Buffer &) = delete;
    ~Buffer() { cudaFree(data); }
};

struct IsOdd {
    __host__ __device__ bool operator()(int value) const { return value % 2; }
};
struct IsEven {
    __host__ __device__ bool operator()(int value) const { return value % 2 == 0; }
};
struct Less {
    template <class T> __host__ __device__ bool operator()(const T &a, const T &b) const { return a < b; }
};

// It has padding, which nothing writes.
struct Record {
    char key;
    double weight;
    __host__ __device__ bool operator<(const Record &other) const { return key < other.key; }
    __host__ __device__ bool operator==(const Record &other) const { return key == other.key && weight == other.weight; }
};
struct Heavier {
    __host__ __device__ Record operator()(const Record &a, const Record &b) const {
        if (b.weight > a.weight) return b;
        return a;
    }
};
