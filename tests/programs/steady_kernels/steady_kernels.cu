// A GPU job that checks its own work. It launches a short kernel without end.
// Each line of input is answered with "ok" after two more launches. A mistake ends the job.
#include <atomic>
#include <cstdio>
#include <sys/prctl.h>
#include <thread>
#include <unistd.h>

constexpr int THREADS = 256;
std::atomic<long> rounds;
volatile long watched;

__global__ void add_up(int *total, int round) {
    int term = blockIdx.x * blockDim.x + threadIdx.x + round;
    atomicAdd(total, term);
}

void verify(cudaError_t error, int sum, int round) {
    if (error == cudaSuccess && sum == THREADS * (THREADS - 1) / 2 + THREADS * round) return;
    printf("wrong: %s, sum %d in round %d\n", cudaGetErrorName(error), sum, round);
    fflush(stdout);
    _exit(1);
}

void launch_for_ever() {
    int *total, sum = 0;
    cudaMalloc(&total, sizeof sum);
    for (;; rounds++) {
        int round = rounds % 1000;
        cudaMemset(total, 0, sizeof sum);
        add_up<<<4, THREADS / 4>>>(total, round);
        cudaError_t error = cudaMemcpy(&sum, total, sizeof sum, cudaMemcpyDeviceToHost);
        verify(error, sum, round);
        watched = rounds;
        usleep(3000);
    }
}

int main() {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    std::thread(launch_for_ever).detach();
    while (getchar() != EOF) {
        for (long goal = rounds + 2; rounds < goal;) usleep(500);
        puts("ok");
        fflush(stdout);
    }
    _exit(0);
}
