// CUB's scans pass a status and a sum from block to block in one access, of 8 bytes for int and of 16 for long.
#include <cstdio>
#include <cstdlib>
#include <cub/device/device_scan.cuh>
#include <vector>

template <class T> int wrong_scans(int rounds) {
    const int count = 1 << 21;
    std::vector<T> ones(count, 1);
    T *in, *out;
    cudaMalloc(&in, count * sizeof(T));
    cudaMalloc(&out, count * sizeof(T));
    cudaMemcpy(in, ones.data(), count * sizeof(T), cudaMemcpyHostToDevice);
    void *scratch = nullptr;
    size_t size = 0;
    cub::DeviceScan::InclusiveSum(scratch, size, in, out, count);
    cudaMalloc(&scratch, size);
    int wrong = 0;
    for (int round = 0; round < rounds; round++) {
        T last = 0;
        cudaMemset(out + count - 1, 0, sizeof(T));
        cub::DeviceScan::InclusiveSum(scratch, size, in, out, count);
        cudaMemcpy(&last, out + count - 1, sizeof(T), cudaMemcpyDeviceToHost);
        wrong += last != count;
    }
    return wrong;
}

int main(int, char **arguments) {
    int rounds = atoi(arguments[1]);
    printf("int: %d of %d scans wrong\n", wrong_scans<int>(rounds), rounds);
    printf("long: %d of %d scans wrong\n", wrong_scans<long>(rounds), rounds);
}
