// Runs one of kernels.h and prints a checksum.
#include "workload.h"

#include "kernels.h"

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    Workload work(argv);
    auto kernel = work.kernel == "stencil"     ? stencil
                  : work.kernel == "reduction" ? reduction
                  : work.kernel == "histogram" ? histogram
                  : work.kernel == "unrolled"  ? unrolled
                                               : divergent;
    int *in, *out;
    cudaMalloc(&in, work.bytes);
    cudaMalloc(&out, work.bytes);
    cudaMemcpy(in, work.values.data(), work.bytes, cudaMemcpyHostToDevice);
    cudaMemset(out, 0, work.bytes);
    for (int launch = 0; launch < work.launches; launch++) kernel<<<work.threads / 256, 256>>>(in, out, work.threads);
    cudaMemcpy(work.values.data(), out, work.bytes, cudaMemcpyDeviceToHost);
    work.print_checksum();
}
