// usage: joining SCENARIO, with the driver of debugger.c.
#include "driver.h"
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

extern volatile int has_heard, is_attaching, has_left;
int cuptiSubscribe(void);
int cudaDeviceReset(void);
int set_queue_full(int is_full);
void create_context(int is_known);
void announce(int count);
int cuModuleLoadData(void **module, const void *image);

static void launch(void) {
    static struct Kernel kernel = {"_Z4lastPil", 1};
    long value = 0;
    void *parameters[] = {&value, &value};
    cuLaunchKernel(&kernel, 1, 1, 1, 32, 1, 1, 0, NULL, parameters, NULL); // @launch
}

// The driver has to hear of a fault whose warps are still there, in order to end them.
static void halt(int events, int has_warps) {
    int earlier = has_left;
    announce(events);
    while (has_left == earlier) usleep(1000);
    while (has_warps && has_heard < 3) usleep(1000);
    dprintf(1, "heard %d, error %d\n", has_heard, cuCtxSynchronize());
}

void first(void) { dprintf(1, "first\n"); }
void second(void) {}
void third(void) {}
static void say_goodbye(void) { dprintf(1, "goodbye\n"); }

static void *wait_for_join(void *unused) {
    while (!is_attaching) usleep(100);
    third();
    return NULL;
}

static void *fault_behind_queue(void *unused) {
    usleep(100000);
    announce(3);
    while (has_heard < 3) usleep(1000);
    set_queue_full(0);
    return NULL;
}

static void fill_queue(int faults) {
    pthread_t thread;
    for (int step = 0; step < 1000; step++) launch();
    set_queue_full(1);
    if (faults) pthread_create(&thread, NULL, fault_behind_queue, NULL);
    launch();
}

int main(int count, char **words) {
#define IS(name) !strcmp(words[1], name)
    cuInit(0);
    create_context(!IS("unknown"));
    launch();
    dprintf(1, "launched\n");
    if (IS("halt") || IS("lost")) halt(3, IS("halt"));
    if (IS("full") || IS("stuck")) fill_queue(IS("full"));
    if (IS("exited") || IS("failed")) announce(2);
    if (IS("profiler")) cuptiSubscribe(), announce(3);
    if (IS("exited") || IS("failed") || IS("full") || IS("profiler")) {
        while (has_heard < 2) usleep(1000);
        fault_at_next_wait("last_store.core", "");
        dprintf(1, "error %d\n", cuCtxSynchronize());
    }
    if (IS("threads")) {
        pthread_t thread;
        pthread_create(&thread, NULL, wait_for_join, NULL);
        second();
        pthread_join(thread, NULL);
    }
    if (IS("long")) {
        first();
        for (int step = 0; step < 1000000 && !has_left; step++) launch();
        halt(2, 0);
    }
    if (IS("resetting")) {
        pthread_t thread;
        set_queue_full(1);
        pthread_create(&thread, NULL, fault_behind_queue, NULL);
        dprintf(1, "status %d\n", cudaDeviceReset());
    }
    if (IS("reset") || IS("context")) {
        ((void (*)(void))dlsym(dlopen("libcudadebugger.so.1", RTLD_NOW), "keep_contexts"))();
        for (int count = 0; count < 40; count++) atexit(count ? second : say_goodbye);
        first();
        for (int step = 0; step < 1000000 && !has_left; step++) launch();
    }
    if (IS("reset") || IS("failed")) dprintf(1, "status %d\n", cuDevicePrimaryCtxReset_v2(0));
    if (IS("context")) cuCtxSetCurrent(2), launch();
    if (IS("pause")) {
        while (!has_left) usleep(1000);
        sleep(1);
    }
    if (IS("module")) {
        void *module;
        cuModuleLoadData(&module, "a cubin");
        launch();
        dprintf(1, "launched\n");
    }
}
