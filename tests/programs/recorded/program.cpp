// usage: program SCENARIO [POINTER]. A scenario without a fault stops itself with SIGABRT.
#include "c10.h"
#include "driver.h"
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

Kernel other = {"_Z5otherPil", 1};
unsigned long pointer;

extern "C" int cudaMalloc(unsigned long *address, size_t size);

__attribute__((noinline)) void launch(Kernel kernel, unsigned blocks, unsigned threads, long value, void *stream = 0) {
    // One handle stands for each kernel in turn, as when modules come and go.
    static thread_local Kernel handle;
    if (handle.name != kernel.name) cuModuleUnload(nullptr);
    handle = kernel;
    void *parameters[] = {&pointer, &value};
    if (cuLaunchKernel(&handle, blocks, 1, 1, threads, 1, 1, 0, stream, parameters, nullptr)) abort();
}

void fault(const char *core, const char *message = "") {
    fault_at_next_wait(core, message);
    printf("%d\n", cuCtxSynchronize());
}

void live_warp() {
    Kernel fill = {"_Z4fillIfLi37EEvPT_l", 0};
    cuMemAlloc_v2(&pointer, 256); // @allocate
    launch(fill, 2, 64, 1L << 34); // @finished
    cuCtxSynchronize();
    launch(other, 2, 64, 1L << 34); // @other_kernel
    launch(fill, 2, 64, 1);         // @other_value
    launch(fill, 2, 64, 1L << 34);  // @culprit
    launch(fill, 3, 64, 1L << 34);
    fault("inlined.core");
}

void exited_warp(bool is_ambiguous) {
    Kernel last = {"_Z4lastPil", 0};
    launch(other, 1, 1, 0);
    if (is_ambiguous) launch(last, 2, 32, 0); // @alternative
    launch(last, 1, 32, 1L << 32);            // @exited
    fault("last_store.core");
}

void two_contexts() {
    launch({"_Z4lastPil", 0}, 3, 32, 0);
    cuCtxSetCurrent(2);
    for (int step = 0; step < 3; step++) launch(other, 1, 1, 0), cuCtxSynchronize();
    exited_warp(false);
}

void lost_core(const char *core, const char *message) {
    launch({"_ZN5space5checkIiEEvPT_l", 0}, 4, 1, 0); // @lost
    launch(other, 5, 1, 0);
    fault(core, message);
}

void forms() {
    long values[] = {1, 2};
    size_t size = sizeof values;
    void *extra[] = {(void *)1, values, (void *)2, &size, nullptr}, *stream = values, *graph;
    LaunchConfig config = {{7, 1, 1}, {8, 1, 1}, 0, stream};
    cuLaunchKernelEx(&config, &other, nullptr, extra); // @configured
    cuStreamBeginCapture_v2(stream, 0);
    launch(other, 9, 1, 0, stream);
    launch(other, 9, 1, 0, &config);
    cuStreamEndCapture(stream, &graph);
    cuGraphLaunch(graph, stream); // @graph
    cuStreamBeginCapture_v2(nullptr, 0);
    if (cuLaunchKernel(nullptr, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr) != 1) abort();
    if (fork() == 0) return launch(other, 10, 1, 0), exit(0);
    wait(nullptr);
}

void many_threads() {
    std::vector<std::thread> threads;
    for (unsigned number = 1; number <= 4; number++)
        threads.emplace_back([number] {
            for (unsigned long step = 0; step < 100000; step++) {
                unsigned long address = (step << 8 | number) << 8;
                cuMemAlloc_v2(&address, 100);
                launch(other, number, 1, step); // @in_thread
                if (step != 77) cuMemFree_v2(address);
            }
        });
    for (auto &thread : threads) thread.join();
}

void tensors() {
    unsigned long segment = 0x7000'0000;
    cuMemAlloc_v2(&segment, 1 << 20);
    c10::cuda::CUDACachingAllocator::Native::DeviceCachingAllocator allocator{(char *)segment};
    try {
        allocator.malloc(1 << 30, nullptr);
    } catch (std::bad_alloc &) {
        allocator.malloc(12, nullptr); // @tensor
    }
    allocator.free(allocator.malloc(100, nullptr));
}

void graph_pool() {
    cuMemAlloc_v2(&pointer, 1 << 20);
    c10::cuda::CUDACachingAllocator::Native::DeviceCachingAllocator allocator{(char *)pointer};
    void *stream = &allocator, *graph;
    cuStreamBeginCapture_v2(stream, 0);
    auto *temporary = allocator.malloc(100, nullptr); // @temporary
    launch({"_Z4fillIfLi37EEvPT_l", 0}, 2, 64, 1L << 34, stream);
    allocator.free(temporary);
    cuStreamEndCapture(stream, &graph);
    cuGraphLaunch(graph, stream);
    fault("inlined.core");
}

void failures() {
    unsigned long address;
    for (int step = 0; step < 3; step++) cuMemAlloc_v2(&address, 0); // @failure
    cuMemAlloc_v2(&address, 1);
    if (cudaMalloc(&address, 0) != 1) exit(1); // @runtime_failure
}

int main(int count, char **words) {
    std::string scenario = words[1];
    pointer = count > 2 ? strtoul(words[2], nullptr, 0) : 0x1000;
    cuInit(0);
    if (scenario == "live_warp") return live_warp(), 0;
    if (scenario == "exited_warp" || scenario == "ambiguous") return exited_warp(scenario == "ambiguous"), 0;
    if (scenario == "assertion") return fault("assert_G.core", words[3]), 0;
    if (scenario == "lost_core") return lost_core(words[2], words[3]), 0;
    if (scenario == "two_contexts") return two_contexts(), 0;
    if (scenario == "graph_pool") return graph_pool(), 0;
    if (scenario == "failures") return failures(), 0;
    if (scenario == "forms") forms();
    if (scenario == "many_threads") many_threads();
    if (scenario == "tensors") tensors();
    raise(SIGABRT);
}
