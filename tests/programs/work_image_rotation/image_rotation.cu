// Rotates an image through a filtered texture into a surface, then finds its edges through another texture.
#include "work.h"

constexpr int SIZE = 32;

__global__ void rotate(cudaTextureObject_t image, cudaSurfaceObject_t rotated) {
    int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;
    float u = (x - 16) / 32.0f, v = (y - 16) / 32.0f;
    float4 colour = tex2D<float4>(image, 0.875f * u - 0.5f * v + 0.5f, 0.5f * u + 0.875f * v + 0.5f);
    surf2Dwrite(colour.x + colour.y + colour.z, rotated, x * sizeof(float), y);
}

__global__ void find_edges(cudaTextureObject_t grey, cudaTextureObject_t palette, char *picture) {
    int x = threadIdx.x, y = threadIdx.y;
    float4 square = tex2Dgather<float4>(grey, x + 1, y + 1);
    float slope = fabsf(square.x - square.z) + fabsf(square.y - square.w);
    picture[y * SIZE + x] = tex1Dfetch<char>(palette, min(int(slope * 0.9f), 3));
}

cudaTextureObject_t make_texture(const cudaResourceDesc &resource, const cudaTextureDesc &sampling) {
    cudaTextureObject_t texture;
    CHECK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
    return texture;
}

int main() {
    std::vector<uchar4> board;
    for (int i = 0; i < SIZE * SIZE; i++)
        board.push_back((i / 8 + i / SIZE / 8) % 2 ? uchar4{250, 200, 230, 255} : uchar4{10, 40, 0, 255});
    cudaChannelFormatDesc bytes = cudaCreateChannelDesc<uchar4>(), reals = cudaCreateChannelDesc<float>();
    cudaResourceDesc source = {cudaResourceTypeArray}, target = {cudaResourceTypeArray},
                     shades = {cudaResourceTypeLinear};
    CHECK(cudaMallocArray(&source.res.array.array, &bytes, SIZE, SIZE));
    CHECK(cudaMallocArray(&target.res.array.array, &reals, SIZE, SIZE,
                          cudaArraySurfaceLoadStore | cudaArrayTextureGather));
    CHECK(cudaMemcpy2DToArray(source.res.array.array, 0, 0, board.data(), SIZE * 4, SIZE * 4, SIZE,
                              cudaMemcpyHostToDevice));
    DeviceBuffer<char> letters(std::vector<char>{'.', '-', '+', '#'}), picture(SIZE * SIZE);
    shades.res.linear = {letters.data, cudaCreateChannelDesc<char>(), letters.count};

    cudaTextureDesc smooth = {
        {cudaAddressModeWrap, cudaAddressModeMirror}, cudaFilterModeLinear, cudaReadModeNormalizedFloat};
    smooth.normalizedCoords = 1;
    cudaTextureObject_t image = make_texture(source, smooth), palette = make_texture(shades, {});
    cudaTextureObject_t grey = make_texture(target, {{cudaAddressModeClamp, cudaAddressModeClamp}});
    cudaSurfaceObject_t rotated;
    CHECK(cudaCreateSurfaceObject(&rotated, &target));

    rotate<<<dim3(2, 2), dim3(16, 16)>>>(image, rotated);
    find_edges<<<1, dim3(SIZE, SIZE)>>>(grey, palette, picture);
    std::vector<char> rows = picture.read();
    for (int y = 0; y < SIZE; y += 2) printf("%.*s\n", SIZE, &rows[y * SIZE]);
    float middle[8];
    CHECK(cudaMemcpy2DFromArray(middle, sizeof middle, target.res.array.array, 20, 13, sizeof middle, 1,
                                cudaMemcpyDeviceToHost));
    for (float value : middle) printf("%.4f\n", value);

    for (cudaTextureObject_t texture : {image, grey, palette}) CHECK(cudaDestroyTextureObject(texture));
    CHECK(cudaDestroySurfaceObject(rotated));
    for (cudaArray_t array : {source.res.array.array, target.res.array.array}) CHECK(cudaFreeArray(array));
}
