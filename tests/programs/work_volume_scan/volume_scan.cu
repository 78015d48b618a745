// Smooths a volume in pitched memory, copies part of it to a 3D array, and projects that through a texture.
#include "work.h"

constexpr int X = 20, Y = 12, Z = 10;

__device__ float &voxel(cudaPitchedPtr volume, int x, int y, int z) {
    return reinterpret_cast<float *>(static_cast<char *>(volume.ptr) + (z * volume.ysize + y) * volume.pitch)[x];
}

__global__ void smooth(cudaPitchedPtr from, cudaPitchedPtr to) {
    int x = blockIdx.x * 4 + threadIdx.x, y = blockIdx.y * 4 + threadIdx.y, z = blockIdx.z * 5 + threadIdx.z;
    if (x == 0 || y == 0 || z == 0 || x == X - 1 || y == Y - 1 || z == Z - 1) return;
    float sum = 2 * voxel(from, x, y, z);
    for (int d : {-1, 1}) sum += voxel(from, x + d, y, z) + voxel(from, x, y + d, z) + voxel(from, x, y, z + d);
    voxel(to, x, y, z) = sum / 8;
}

__global__ void project(cudaTextureObject_t volume, float *picture, size_t pitch) {
    float brightest = 0;
    for (float depth = 0; depth < 8; depth += 0.5f)
        brightest = fmaxf(brightest, tex3D<float>(volume, 2 * threadIdx.x, 2 * threadIdx.y, depth));
    picture[threadIdx.y * pitch / sizeof(float) + threadIdx.x] = brightest;
}

int main() {
    std::vector<float> densities;
    for (int density : Random().integers(X * Y * Z, 256)) densities.push_back(density);
    cudaExtent whole = make_cudaExtent(X * sizeof(float), Y, Z), part = make_cudaExtent(16, 8, 8);
    cudaPitchedPtr rough, smoothed;
    CHECK(cudaMalloc3D(&rough, whole));
    CHECK(cudaMalloc3D(&smoothed, whole));
    CHECK(cudaMemset3D(smoothed, 0, whole));
    cudaMemcpy3DParms in = {}, across = {};
    in.srcPtr = make_cudaPitchedPtr(densities.data(), X * sizeof(float), X, Y);
    in.dstPtr = rough, in.extent = whole, in.kind = cudaMemcpyHostToDevice;
    CHECK(cudaMemcpy3D(&in));
    smooth<<<dim3(X / 4, Y / 4, Z / 5), dim3(4, 4, 5)>>>(rough, smoothed);

    cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
    cudaResourceDesc resource = {cudaResourceTypeArray};
    CHECK(cudaMalloc3DArray(&resource.res.array.array, &format, part));
    // Since an array takes part, the position counts its elements.
    across.srcPtr = smoothed, across.srcPos = make_cudaPos(2, 3, 1);
    across.dstArray = resource.res.array.array, across.extent = part, across.kind = cudaMemcpyDeviceToDevice;
    CHECK(cudaMemcpy3DAsync(&across));
    cudaTextureDesc sampling = {{cudaAddressModeClamp, cudaAddressModeBorder, cudaAddressModeClamp},
                                cudaFilterModeLinear};
    cudaTextureObject_t texture;
    CHECK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));

    float *picture, rows[4][8];
    size_t pitch;
    CHECK(cudaMallocPitch(&picture, &pitch, sizeof rows[0], 4));
    project<<<1, dim3(8, 4)>>>(texture, picture, pitch);
    CHECK(cudaMemcpy2D(rows, sizeof rows[0], picture, pitch, sizeof rows[0], 4, cudaMemcpyDeviceToHost));
    printf("pitches %zu and %zu\n", rough.pitch, pitch);
    for (int i = 0; i < 32; i++) printf("%8.3f%s", rows[i / 8][i % 8], i % 8 == 7 ? "\n" : "");

    CHECK(cudaDestroyTextureObject(texture));
    CHECK(cudaFreeArray(resource.res.array.array));
    for (void *memory : {rough.ptr, smoothed.ptr, (void *)picture}) CHECK(cudaFree(memory));
}
