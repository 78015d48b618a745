// PyTorch builds this as an extension.
#include <pybind11/pybind11.h>

__global__ void descend(float *weights, const float *gradient, int count) {
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= count) return;
    float change = gradient[index] / 1024; // @change
    weights[index] -= change;              // @update
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
    module.def("descend", [](long weights, long gradient, int count) {
        descend<<<(count + 255) / 256, 256>>>((float *)weights, (float *)gradient, count);
    });
}
