// usage: handover KERNEL BLOCKS [graph | changed], with the driver of lending.c. It launches the kernel twice.
#include "driver.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int cuModuleLoadData(void **module, const void *image);
int cuMemcpyAsync(unsigned long to, unsigned long from, size_t size, void *stream);
int cuGraphInstantiateWithFlags(void **instance, void *graph, long flags);
int cuGraphExecKernelNodeSetParams_v2(void *instance, void *node, void *kernel);
int cuGraphExecDestroy(void *instance);
extern int graphs_destroyed;
void *chain(int count, struct KernelNode *kernels);
void create_context(int is_known);

int main(int count, char **words) {
    static char text[1 << 16];
    setvbuf(stdout, NULL, _IONBF, 0);
    fread(text, 1, sizeof text - 1, fopen("handover.ptx", "r"));
    cuInit(0);
    create_context(1);
    struct Kernel kernel = {words[1], 1}, other = {"elsewhere", 1};
    cuModuleLoadData(&kernel.module, text);
    memset(text, 0, sizeof text);

    unsigned long data = 0x600000000000, step = 3;
    unsigned values[] = {10, 20, 30, 40}, blocks = atoi(words[2]), launches = 5;
    cuMemcpyAsync(data, (unsigned long)values, sizeof values, NULL);
    cuMemcpyAsync(data + (1 << 20) + 512, (unsigned long)&launches, 4, NULL);
    void *parameters[] = {&data, &step}, *instance;
    if (count > 3) {
        struct KernelNode own = {&kernel, {blocks, 1, 1}, {4, 1, 1}, 0, parameters}, others = {&other};
        cuGraphInstantiateWithFlags(&instance, chain(4, (struct KernelNode[]){others, own, others, own}), 0);
        if (!strcmp(words[3], "changed")) cuGraphExecKernelNodeSetParams_v2(instance, NULL, NULL);
        cuGraphLaunch(instance, NULL);
        int before = graphs_destroyed;
        cuGraphExecDestroy(instance);
        if (graphs_destroyed != before + 1) puts("warning: the clone outlives its instance");
    }
    for (int round = 0; round < 2 && count == 3; round++) {
        cuLaunchKernel(&other, 1, 1, 1, 1, 1, 1, 0, NULL, parameters, NULL);
        cuLaunchKernel(&kernel, blocks, 1, 1, 4, 1, 1, 0, NULL, parameters, NULL); // @handed
    }
    puts("launched");
    cuCtxSynchronize();
    cuMemcpyAsync((unsigned long)values, data, sizeof values, NULL);
    cuMemcpyAsync((unsigned long)&launches, data + (1 << 20) + 512, 4, NULL);
    printf("%u %u %u %u, %u\n", values[0], values[1], values[2], values[3], launches);
}
