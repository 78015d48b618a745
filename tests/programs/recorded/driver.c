#include "driver.h"
#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { INVALID_VALUE = 1, INVALID_HANDLE = 400, ILLEGAL_ADDRESS = 700, LAUNCH_FAILED = 719 };
enum { ON_EXCEPTION = 1, CORE_FILE = 5 };

static char core_file[256];
static const char *stored_core, *assertion;
static volatile int calls;
static long current = 1;
static volatile int is_queue_full;

// lending.c has its own.
#define REPLACEABLE __attribute__((weak))
// Each body is long enough for a jump.
#define SUCCEED { calls++; return 0; }

int cuInit(unsigned flags) SUCCEED
REPLACEABLE int cuGraphLaunch(void *graph, void *stream) SUCCEED
int cuStreamEndCapture(void *stream, void **graph) SUCCEED
REPLACEABLE int cuModuleLoadData(void **module, const void *image) SUCCEED
int cuModuleUnload(void *module) SUCCEED
int cuMemFree_v2(unsigned long address) SUCCEED
REPLACEABLE int cuLaunchKernelEx(struct LaunchConfig *config, struct Kernel *kernel, void **parameters, void **extra) SUCCEED

// The real driver hangs here after a core that has failed.
int cuDevicePrimaryCtxReset_v2(int device) { return dprintf(1, "reset\n"), 0; }

int set_queue_full(int is_full) { return is_queue_full = is_full; }
int cuStreamBeginCapture_v2(void *stream, int mode) { return stream ? 0 : INVALID_VALUE; }
int cuCtxSetCurrent(long context) { return current = context, calls++, 0; }
int cuCtxGetCurrent(long *context) { return *context = current, 0; }
int cuMemAlloc_v2(unsigned long *address, size_t size) { return size ? 0 : INVALID_VALUE; }

REPLACEABLE
int cuLaunchKernel(struct Kernel *kernel, unsigned x, unsigned y, unsigned z, unsigned block_x, unsigned block_y,
                   unsigned block_z, unsigned shared, void *stream, void **parameters, void **extra) {
    while (is_queue_full) usleep(1000);
    return kernel && y * z * block_y * block_z == 1 && shared == 0 ? 0 : INVALID_VALUE;
}

static int name_of(const char **name, struct Kernel *kernel, int is_function) {
    if (!kernel || kernel->is_function != is_function) return INVALID_HANDLE;
    *name = kernel->name;
    return 0;
}

static int parameter_of(size_t index, size_t *offset, size_t *size) {
    *offset = 8 * index;
    *size = 8;
    return index < 2 ? 0 : INVALID_VALUE;
}

int cuKernelGetName(const char **name, struct Kernel *kernel) { return name_of(name, kernel, 0); }
int cuFuncGetName(const char **name, struct Kernel *kernel) { return name_of(name, kernel, 1); }
int cuKernelGetParamInfo(void *kernel, size_t index, size_t *at, size_t *size) { return parameter_of(index, at, size); }
int cuFuncGetParamInfo(void *kernel, size_t index, size_t *at, size_t *size) { return parameter_of(index, at, size); }

int cuCoredumpGetAttributeGlobal(int setting, char *value, size_t *size) {
    *value = setting == ON_EXCEPTION && getenv("CUDA_COREDUMP_FILE");
    return 0;
}

int cuCoredumpSetAttributeGlobal(int setting, const char *value, size_t *size) {
    if (setting == CORE_FILE) strcpy(core_file, value);
    return 0;
}

void fault_at_next_wait(const char *core, const char *message) {
    stored_core = core;
    assertion = message;
}

static void print(const char *format, ...) {
    va_list list;
    va_start(list, format);
    vfprintf(stderr, format, list);
    va_end(list);
}

// The real agent runs on a thread of its own, and gives the error before it returns.
static int fail_beside_agent(void) {
    pthread_t thread;
    void *agent = dlopen("libcudadebugger.so.1", RTLD_NOW);
    volatile int has_announced = 0;
    pthread_create(&thread, NULL, dlsym(agent, "announce_and_linger"), (void *)&has_announced);
    while (!has_announced) {}
    return LAUNCH_FAILED;
}

// As the real driver does, it hides a fault whose core it has written.
int cuCtxSynchronize(void) {
    const char *core = stored_core, *own_file = getenv("CUDA_COREDUMP_FILE");
    while (is_queue_full && !core) usleep(1000);
    if (!core) return 0;
    stored_core = NULL;
    print("%s", assertion);
    if (!strcmp(core, "late")) return fail_beside_agent();
    void *agent = dlopen("libcudadebugger.so.1", RTLD_NOW);
    if (!agent) return ILLEGAL_ADDRESS;
    int (*write_core)(const char *, const char *) = dlsym(agent, "write_core");
    return write_core(core, own_file ? own_file : core_file) ? 0 : ILLEGAL_ADDRESS;
}
