#include <stddef.h>

// What a kernel's handle points to. Its parameters are a pointer and a long.
struct Kernel {
    const char *name;
    int is_function;
    void *module;
};

struct KernelNode {
    struct Kernel *kernel;
    unsigned grid[3], block[3], shared;
    void **parameters, *unused[3];
};

struct LaunchConfig {
    unsigned grid[3], block[3], shared;
    void *stream;
};

#ifdef __cplusplus
extern "C" {
#endif
int cuInit(unsigned flags);
int cuLaunchKernel(struct Kernel *kernel, unsigned x, unsigned y, unsigned z, unsigned block_x, unsigned block_y,
                   unsigned block_z, unsigned shared, void *stream, void **parameters, void **extra);
int cuLaunchKernelEx(struct LaunchConfig *config, struct Kernel *kernel, void **parameters, void **extra);
int cuGraphLaunch(void *graph, void *stream);
int cuStreamBeginCapture_v2(void *stream, int mode);
int cuStreamEndCapture(void *stream, void **graph);
int cuCtxSynchronize(void);
int cuCtxSetCurrent(long context);
int cuDevicePrimaryCtxReset_v2(int device);
int cuModuleUnload(void *module);
// It stores nothing, so the caller chooses the address.
int cuMemAlloc_v2(unsigned long *address, size_t size);
int cuMemFree_v2(unsigned long address);
// Has the next wait print this, and write this core.
void fault_at_next_wait(const char *core, const char *message);
#ifdef __cplusplus
}
#endif
