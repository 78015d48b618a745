// Host code alone: containers, threads, signals, exceptions and calls.
#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

struct Point {
    double x;
    int y;
    int doubled() const { return y * 2; }
};

thread_local int local_count = 7;
static int total;

static inline __attribute__((always_inline)) int square(int n) {
    int result = n * n;  // @square
    return result;
}

Point make_point(int y) {
    return {0.5, y};  // @make_point
}

int fibonacci(int n) {
    if (n < 2) return n;                         // @fibonacci
    return fibonacci(n - 1) + fibonacci(n - 2);  // @recursion
}

void fail(const std::string &why) {
    throw std::runtime_error(why);  // @throw
}

void work(int id) {
    local_count += id;
    __atomic_add_fetch(&total, local_count, __ATOMIC_SEQ_CST);  // @work
}

void on_signal(int number) {
    total += number;  // @handler
}

int main(int argc, char **argv) {
    std::string name = "simt";  // @first
    std::vector<int> primes = {2, 3, 5};
    std::array<float, 2> pair = {1.5f, 2.5f};
    Point point = make_point(primes[1] + point.doubled() * 0);  // @call
    int area = square(point.y);                                 // @call_inlined
    for (int i = 0; i < 4; i++) {                               // @loop
        total += i;                                             // @loop_body
    }
    int eighth = fibonacci(8);  // @after_loop
    try {
        fail(name);  // @try
        total = -1;
    } catch (const std::exception &error) {  // @catch
        total += strlen(error.what());
    }
    std::thread(work, 1).join();
    std::thread(work, 2).join();
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);  // @raise
    const char *greeting = getenv("GREETING");
    printf("%d %d %d %g %s %s\n", total, area, eighth, pair[1], argc > 1 ? argv[1] : "-", greeting ? greeting : "-");
    if (argc > 2) *(volatile int *)nullptr = 1;  // @crash
    return 3;
}
