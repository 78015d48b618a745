// Crashes on the host, in the way that its argument names.
#include <cassert>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <pthread.h>
#include <stdexcept>
#include <string>
#include <sys/mman.h>
#include <unistd.h>
#include <vector>

extern "C" int part_read(const int* from, int index);

thread_local int own_number = 1;
const char greeting[] = "constant";
std::vector<int> sizes = {3, 5, 8};
int *secret, *guarded;
sigjmp_buf recovery;

int sum(const int* data, int count) {
    int total = 0;
    for (int i = 0; i < count; i++)
        total += data[i];  // @sum
    return total;
}

int descend(int depth) {
    return descend(depth + 1) + 1;
}

void* worker(void*) {
    own_number = 2;
    part_read(nullptr, 4);  // @worker
    return nullptr;
}

void* rest(void*) {
    for (;;)
        pause();
}

__global__ void fill(int* data) {
    data[threadIdx.x] = 1;  // @fill
}

void pass_on(int number) {
    signal(number, SIG_DFL);
    raise(number);
}

int main(int argc, char** argv) {
    std::string mode = argv[1];
    int zero = argc - 2;
    secret = (int*)mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *secret = 42;
    madvise(secret, 4096, MADV_DONTDUMP);
    guarded = (int*)mmap(nullptr, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    guarded[1] = 43;
    mprotect(guarded, 8192, PROT_NONE);
    if (mode == "device") {
        int* data;
        cudaMalloc(&data, 256);  // @allocate
        return sum(data + 2, 4);  // @device
    }
    if (mode == "thread") {
        pthread_t thread;
        pthread_create(&thread, nullptr, worker, nullptr);
        rest(nullptr);
    }
    if (mode == "kernel") {
        int* data;
        cudaMalloc(&data, 256);
        fill<<<1, 32>>>(data);
        return cudaDeviceSynchronize();
    }
    if (mode == "large") {
        size_t size = atol(argv[2]) << 20;
        memset(malloc(size), 1, size);
        pthread_t thread;
        for (int count = atoi(argv[3]); count > 1; count--)
            pthread_create(&thread, nullptr, rest, nullptr);
    }
    if (mode == "handled") {
        signal(SIGSEGV, [](int) { siglongjmp(recovery, 1); });
        if (sigsetjmp(recovery, 1))
            return puts("recovered") < 0;
    }
    if (mode == "passed_on" || mode == "passed_on_at_once") {
        struct sigaction action = {};
        action.sa_handler = pass_on;
        action.sa_flags = mode == "passed_on" ? 0 : SA_NODEFER;
        sigaction(SIGSEGV, &action, nullptr);
    }
    if (mode == "assert")
        assert(zero == 1);  // @assert
    if (mode == "throw")
        throw std::runtime_error("no good");  // @throw
    if (mode == "divide")
        return argc / zero;  // @divide
    if (mode == "illegal")
        __builtin_trap();  // @illegal
    if (mode == "bus")
        return sum((int*)mmap(nullptr, 4096, PROT_READ, MAP_SHARED, fileno(tmpfile()), 0), 1);
    if (mode == "overflow")
        return descend(0);
    return sum((int*)nullptr + 4, 3);  // @null
}
