// What programs do to their process, none of which may break a CUDA call.
#include "context.h"
#include <cerrno>
#include <csignal>
#include <sys/time.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

static void clean_up() {
    clearenv();
    enter_context();
    closefrom(3);
    errno = EDOM;
    copy_both_ways(1);
    void *pinned;
    OK(cuMemAllocHost(&pinned, 4096));
    EQUAL(errno, EDOM);
    EQUAL(dup(0), 3);
}

static void threads() {
    CUcontext context = enter_context();
    for (int round = 0; round < 4; round++) {
        std::vector<std::thread> threads;
        for (int i = 0; i < 16; i++)
            threads.emplace_back([=] {
                OK(cuCtxSetCurrent(context));
                copy_both_ways(i);
            });
        for (auto &thread : threads) thread.join();
    }
}

static void signals() {
    static volatile sig_atomic_t handled;
    struct sigaction action = {};
    action.sa_handler = [](int) {
        int version;
        OK(cuDriverGetVersion(&version));
        handled = handled + 1;
        ualarm(500, 0);
    };
    enter_context();
    sigaction(SIGALRM, &action, nullptr);
    ualarm(500, 0);
    while (handled < 20) copy_both_ways(handled);
    signal(SIGALRM, SIG_IGN);
}

// Tells the test its child's id, to have it announced. Its first call is one that leaves CUDA usable in a child.
static void forks() {
    int status, announced[2];
    OK(cuDriverGetVersion(&status));
    OK(pipe(announced));
    if (pid_t child = fork()) {
        printf("child %d\n", child);
        fflush(stdout);
        EQUAL(read(announced[0], &status, 1), 1);
        enter_context();
        for (int i = 0; i < 50; i++) copy_both_ways(i);
        wait(&status);
        OK(status);
    } else {
        enter_context();
        EQUAL(write(announced[1], "", 1), 1);
        for (int i = 0; i < 50; i++) copy_both_ways(-i);
        exit(0);
    }
}

// The test lets go of the process while it waits for a value that never comes.
static void abandoned() {
    enter_context();
    CUdeviceptr word;
    OK(cuMemAlloc(&word, 4));
    OK(cuMemsetD32(word, 0, 1));
    OK(cuStreamWaitValue32(nullptr, word, 1, CU_STREAM_WAIT_VALUE_EQ));
    puts("leave");
    fflush(stdout);
    EQUAL(cuCtxSynchronize(), CUDA_ERROR_DEVICE_UNAVAILABLE);
    EQUAL(cuInit(0), CUDA_ERROR_DEVICE_UNAVAILABLE);
}

int main(int, char **argv) {
    return run_scenario(argv[1], {{"clean_up", clean_up}, {"threads", threads}, {"signals", signals}, {"forks", forks},
                                  {"abandoned", abandoned}});
}
