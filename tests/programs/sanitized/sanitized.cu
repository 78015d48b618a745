// Built with AddressSanitizer, whose leak check stops every thread with ptrace.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <future>
#include <thread>
#include <unistd.h>

extern "C" int __lsan_do_recoverable_leak_check();

__global__ void answer(int *out) {
    *out = 42; // @answer
}

// Only this thread's stack and registers refer to the block.
static void hold_a_block(std::promise<void> *holds) {
    void *volatile block = malloc(111);
    holds->set_value();
    while (block) pause();
}

static void leak() {
    void *volatile block = malloc(222);
    block = nullptr;
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    static std::promise<void> holds;
    std::thread(hold_a_block, &holds).detach();
    holds.get_future().wait();
    if (strcmp(mode, "midway") == 0) printf("leaks so far: %d\n", __lsan_do_recoverable_leak_check());

    int *out, result = 0;
    cudaMalloc(&out, sizeof result);
    answer<<<1, 1>>>(out);
    cudaMemcpy(&result, out, sizeof result, cudaMemcpyDeviceToHost);
    cudaFree(out);
    printf("result %d\n", result);
    if (strcmp(mode, "leak") == 0) {
        fflush(stdout);
        std::thread(leak).join();
    }
    return 3;
}
