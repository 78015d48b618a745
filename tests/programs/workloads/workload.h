// What both hosts share. Their arguments are KERNEL THREADS LAUNCHES.
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

struct Workload {
    std::string kernel;
    int threads, launches;
    size_t bytes;
    std::vector<int> values;

    explicit Workload(char **argv)
        : kernel(argv[1]), threads(atoi(argv[2])), launches(atoi(argv[3])), bytes(threads * sizeof(int)), values(threads) {
        for (int i = 0; i < threads; i++) values[i] = i * 2654435761u >> 22;
    }

    void print_checksum() const {
        long checksum = 0;
        for (int i = 0; i < threads; i++) checksum += long(values[i]) * (i % 13 + 1);
        printf("%ld\n", checksum);
    }
};
