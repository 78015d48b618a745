// Four host threads each equalise the frames of a camera, on per-thread default streams with pinned buffers.
#include <thread>

#include "work.h"

constexpr int PIXELS = 4096, FRAMES = 5, CAMERAS = 4;

__global__ void count_levels(const uchar4 *pixels, unsigned *histogram) {
    __shared__ unsigned counts[256];
    counts[threadIdx.x] = 0;
    __syncthreads();
    uchar4 four = pixels[blockIdx.x * 256 + threadIdx.x];
    for (unsigned char level : {four.x, four.y, four.z, four.w}) atomicAdd(&counts[level], 1);
    __syncthreads();
    atomicAdd(&histogram[threadIdx.x], counts[threadIdx.x]);
}

__global__ void equalise(unsigned char *pixels, const unsigned *histogram) {
    unsigned char &pixel = pixels[blockIdx.x * blockDim.x + threadIdx.x];
    unsigned darker = 0;
    for (int level = 0; level < pixel; level++) darker += __ldg(&histogram[level]);
    pixel = darker * 256 / PIXELS;
}

struct Camera {
    unsigned char *frame;
    uint32_t digest = 0;

    static void CUDART_CB finish_frame(void *data) {
        auto camera = static_cast<Camera *>(data);
        camera->digest = camera->digest * 31 + checksum(std::vector<char>(camera->frame, camera->frame + PIXELS));
    }

    void run(uint32_t seed) {
        Random random{seed};
        DeviceBuffer<unsigned char> pixels(PIXELS);
        DeviceBuffer<unsigned> histogram(256);
        cudaStream_t output;
        cudaEvent_t equalised;
        CHECK(cudaHostAlloc(&frame, PIXELS, cudaHostAllocPortable));
        CHECK(cudaStreamCreateWithPriority(&output, cudaStreamNonBlocking, -1));
        CHECK(cudaEventCreateWithFlags(&equalised, cudaEventDisableTiming));
        for (int number = 0; number < FRAMES; number++) {
            for (int i = 0; i < PIXELS; i++) frame[i] = random.below(20 + 5 * number);
            CHECK(cudaMemcpyAsync(pixels, frame, PIXELS, cudaMemcpyHostToDevice));
            CHECK(cudaMemsetAsync(histogram, 0, 256 * sizeof(unsigned)));
            count_levels<<<PIXELS / 1024, 256>>>(reinterpret_cast<uchar4 *>(pixels.data), histogram);
            equalise<<<PIXELS / 128, 128>>>(pixels, histogram);
            CHECK(cudaEventRecord(equalised));
            CHECK(cudaStreamWaitEvent(output, equalised));
            CHECK(cudaMemcpyAsync(frame, pixels, PIXELS, cudaMemcpyDefault, output));
            CHECK(cudaLaunchHostFunc(output, finish_frame, this));
            CHECK(cudaStreamSynchronize(output));
        }
        CHECK(cudaEventDestroy(equalised));
        CHECK(cudaStreamDestroy(output));
        CHECK(cudaFreeHost(frame));
    }
};

int main() {
    Camera cameras[CAMERAS];
    std::thread threads[CAMERAS];
    for (int i = 0; i < CAMERAS; i++) threads[i] = std::thread(&Camera::run, &cameras[i], 77 + i);
    for (int i = 0; i < CAMERAS; i++) {
        threads[i].join();
        printf("camera %d: %08x\n", i, cameras[i].digest);
    }
}
