// Errors of the driver API as exceptions.
#pragma once
#include <cuda.h>

#include "text.h"

#define CHECK(call) check_status(call, #call)

inline void check_status(CUresult status, const string &call) {
    if (status == CUDA_SUCCESS) return;
    const char *name = "an unknown error";
    cuGetErrorName(status, &name);
    throw std::runtime_error(call.substr(0, call.find('(')) + " gave " + name);
}

// Device memory that lives as long as the context.
inline CUdeviceptr allocate(size_t size) {
    CUdeviceptr address;
    CHECK(cuMemAlloc(&address, size));
    return address;
}

inline CUdeviceptr upload(const vector<char> &bytes) {
    CUdeviceptr address = allocate(bytes.size());
    CHECK(cuMemcpyHtoD(address, bytes.data(), bytes.size()));
    return address;
}
