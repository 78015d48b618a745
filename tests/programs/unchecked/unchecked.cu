// Ways in which a launch can escape a check. Each argument is one action.
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

__global__ void harmless(int *words) { words[0] = 1; }

__global__ void overrun(int *words) { words[64] = 1; }

__global__ void trap() { __trap(); }

__global__ void unsupported(int *words) {
    asm volatile("multimem.st.relaxed.sys.global.b32 [%0], %1;" ::"l"(words), "r"(1));
}

__global__ void endless(volatile int *words) {
    for (int round = 0;; round++) words[0] = round;
}

__global__ void spin(volatile int *flag) {
    while (*flag == 0) {}
}

__global__ void late_overrun(volatile int *words) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    int round = 0;
    do {
        __nanosleep(1000000);
        words[0] = round++;
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    } while (now - start < 6000000000ull);
    words[64] = 1;
}

static void launch_graph(int *words) {
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaStreamCreate(&stream);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    harmless<<<1, 1, 0, stream>>>(words);
    harmless<<<1, 1, 0, stream>>>(words);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&executable, graph, 0);
    for (int round = 0; round < 3; round++) cudaGraphLaunch(executable, stream);
}

static void fail_capture(int *words) {
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaStreamCreate(&stream);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    overrun<<<1, 1, 0, stream>>>(words);
    cudaStreamSynchronize(stream);
    cudaStreamEndCapture(stream, &graph);
}

static void spin_on_host_memory() {
    int *flag;
    cudaMallocHost(&flag, sizeof *flag);
    *flag = 0;
    spin<<<1, 1>>>(flag);
}

static void launch_without_descriptors(int *words) {
    rlimit none = {0, 0};
    setrlimit(RLIMIT_NOFILE, &none);
    std::thread([=] { overrun<<<1, 1>>>(words); }).join();
}

// The rest of the arguments go to a child that has no variables and no descriptors but the standard ones.
static int spawn_bare(char **arguments) {
    char *nothing[] = {nullptr};
    pid_t child;
    int status;
    posix_spawn_file_actions_t closing;
    posix_spawn_file_actions_init(&closing);
    for (int descriptor = 3; descriptor < 256; descriptor++) posix_spawn_file_actions_addclose(&closing, descriptor);
    posix_spawn(&child, arguments[0], &closing, nullptr, arguments, nothing);
    waitpid(child, &status, 0);
    return WEXITSTATUS(status);
}

int main(int, char **argv) {
    int *words, copy[65];
    cudaIpcMemHandle_t handle;
    cudaMalloc(&words, 64 * sizeof(int));
    for (char **action = argv + 1; *action; action++) {
        auto is = [=](const char *name) { return strcmp(*action, name) == 0; };
        if (is("harmless")) harmless<<<1, 1>>>(words);
        if (is("overrun")) overrun<<<1, 1>>>(words);
        if (is("trap")) trap<<<1, 1>>>();
        if (is("unsupported")) unsupported<<<1, 1>>>(words);
        if (is("endless")) endless<<<1, 1>>>(words);
        if (is("spin")) spin_on_host_memory();
        if (is("late")) late_overrun<<<1, 1>>>(words);
        if (is("too_wide")) harmless<<<1, 2000>>>(words);
        if (is("graph")) launch_graph(words);
        if (is("failed_capture")) fail_capture(words);
        if (is("long_copy")) cudaMemcpy(copy, words, sizeof copy, cudaMemcpyDeviceToHost);
        if (is("long_fill")) cudaMemset(words + 2, 0, 64 * sizeof(int));
        if (is("free")) cudaFree(words);
        if (is("no_descriptors")) launch_without_descriptors(words);
        if (is("wait")) puts(cudaGetErrorName(cudaDeviceSynchronize()));
        if (is("ipc")) cudaIpcGetMemHandle(&handle, words);
        if (is("clusters")) cudaFuncSetAttribute(harmless, cudaFuncAttributeRequiredClusterWidth, 2);
        if (is("driver")) dlopen("./libcuda.so.1", RTLD_NOW);
        if (is("signal")) raise(SIGKILL);
        if (is("_exit")) _exit(0);
        if (is("exec")) execv(action[1], action + 1);
        if (is("spawn")) return spawn_bare(action + 1);
    }
}
