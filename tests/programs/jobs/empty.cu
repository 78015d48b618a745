// usage: empty COUNT. Prints the time that so many launches take, and its parent's peak memory.
#include <chrono>
#include <cstdio>
#include <cstdlib>

__global__ void empty(int *out, long step) {}
__global__ void unused(int *out) { *out = 1; }

int main(int, char **words) {
    empty<<<1, 1>>>(nullptr, 0);
    cudaDeviceSynchronize();
    auto start = std::chrono::steady_clock::now();
    for (long step = atol(words[1]); step > 0; step--) empty<<<1, 1>>>(nullptr, step);
    if (cudaDeviceSynchronize()) return 1;
    printf("loop empty %f\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    fflush(stdout);
    return system("grep VmHWM /proc/$(cut -d' ' -f4 /proc/$PPID/stat)/status");
}
