// Runs one of kernels.h, whose path is the last argument. Prints the checksum, then the launches' time in seconds.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <chrono>
#include <fstream>

#include "workload.h"

int main(int argc, char **argv) {
    if (argc != 5) return 2;
    Workload work(argv);
    std::string text;
    std::getline(std::ifstream(argv[4]), text, '\0');
    const char *source = text.c_str();

    cl_platform_id platform;
    cl_device_id device;
    if (clGetPlatformIDs(1, &platform, nullptr) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, nullptr)) return 1;
    cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, nullptr);
    cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);
    if (clBuildProgram(program, 1, &device, "", nullptr, nullptr)) return 1;
    cl_kernel kernel = clCreateKernel(program, work.kernel.c_str(), nullptr);
    cl_mem in = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, work.bytes, work.values.data(), nullptr);
    cl_mem out = clCreateBuffer(context, CL_MEM_READ_WRITE, work.bytes, nullptr, nullptr);
    clSetKernelArg(kernel, 0, sizeof in, &in);
    clSetKernelArg(kernel, 1, sizeof out, &out);
    clSetKernelArg(kernel, 2, sizeof work.threads, &work.threads);

    size_t global = work.threads, local = 256;
    auto launch = [&] { return clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &global, &local, 0, nullptr, nullptr); };
    // The first launch compiles the kernel.
    int zero = 0;
    if (launch() || clEnqueueFillBuffer(queue, out, &zero, sizeof zero, 0, work.bytes, 0, nullptr, nullptr)) return 1;
    clFinish(queue);
    auto start = std::chrono::steady_clock::now();
    for (int count = 0; count < work.launches; count++) launch();
    clFinish(queue);
    std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    clEnqueueReadBuffer(queue, out, CL_TRUE, 0, work.bytes, work.values.data(), 0, nullptr, nullptr);
    work.print_checksum();
    printf("%.4f\n", time.count());
}
