// The parts of a driver that a debugger joins: the thread that hears of exceptions, with pipes for the kernel
// module's descriptors, and a Debugger API. It prints what happens to it.
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { EVENTS = 4, ENGINE = 7, ALLOCATE = 0x462b, DEBUGGER = 0x83de, EVENT = 0x79 };
static struct pollfd polled[EVENTS];
static int writers[EVENTS];
volatile int has_heard, is_attaching, has_left;

unsigned cudbgApiClientPid, cudbgApiClientRevision, cudbgSessionId, cudbgDebuggerCapabilities, cudbgIpcFlag;
unsigned cudbgDebuggerInitialized, cudbgResumeForAttachDetach, cudbgAttachHandlerAvailable = 1;
unsigned long cudbgReportedDriverInternalErrorCode;

static int drain(int event) {
    char byte;
    return read(polled[event].fd, &byte, 1) == 1;
}

static void *listen(void *unused) {
    for (;;)
        if (poll(polled, EVENTS, 10) > 0)
            for (int event = 0; event < EVENTS; event++)
                if (polled[event].revents) has_heard++, drain(event);
}

static void allocate(int descriptor, unsigned parent, unsigned class, unsigned *parameters) {
    struct {
        unsigned client, parent, handle, class, *parameters;
    } allocation = {1, parent, 2, class, parameters};
    ioctl(descriptor, ALLOCATE, &allocation);
}

// A driver that is not known gives its debugger object another class.
void create_context(int is_known) {
    if (cudbgIpcFlag) dprintf(1, "joined early\n");
    allocate(-1, 0, DEBUGGER + !is_known, (unsigned[]){0, 1, ENGINE});
    for (int event = 0; event < EVENTS; event++) {
        int ends[2];
        if (pipe2(ends, O_NONBLOCK)) return;
        allocate(ends[0], ENGINE, EVENT, (unsigned[]){0, 0, 0, "\1\4\3\2"[event], ends[0]});
        polled[event] = (struct pollfd){dup(ends[0]), POLLIN};
        writers[event] = ends[1];
    }
    pthread_t thread;
    pthread_create(&thread, NULL, listen, NULL);
    pthread_setname_np(thread, "cuda-EvtHandlr");
}

void announce(int count) {
    for (int event = 0; event < count; event++) write(writers[event], "", 1);
}

void cudbgApiAttach(void) {
    dprintf(1, "joined\n");
    is_attaching = 1;
    cudbgResumeForAttachDetach = 1;
    for (int event = 0; event < EVENTS; event++) drain(event);
    usleep(50000);
}

void cudbgApiDetach(void) {
    dprintf(1, "left\n");
    cudbgResumeForAttachDetach = 0;
    has_left++;
}

// What follows runs in the debugger's worker. The API is that of driver 535, whose state is the simplest to give.
enum { VALID_WARPS = 11, SM_TYPE = 34, NUM_DEVICES = 35, NUM_SMS = 36, NEXT_EVENT = 94, WARP_STATE = 97, SLOTS = 126 };
enum { CONTEXT_CREATED = 7, ATTACH_COMPLETE = 10, NO_EVENT = 0x16, MISALIGNED = 6 };

static int accept(void) { return 0; }
static int one_device(unsigned *count) { return *count = 1, 0; }
static int one_sm(unsigned device, unsigned *count) { return *count = 1, 0; }
static int sm_type(unsigned device, char *text) { return strcpy(text, "sm_90"), 0; }
static int one_warp(unsigned device, unsigned sm, unsigned long *mask) { return *mask = 1, 0; }

// The words are the grid, the live and the active lanes, and the first lane's pc and exception.
static int faulted(unsigned device, unsigned sm, unsigned warp, unsigned *state) {
    return state[0] = 1, state[7] = state[8] = 1, state[10] = 0x5000, state[15] = MISALIGNED, 0;
}

// The first answers are empty, so that the program runs meanwhile.
static int next_event(unsigned queue, unsigned *event) {
    static int calls;
    *event = ++calls == 20 ? CONTEXT_CREATED : ATTACH_COMPLETE;
    return calls == 20 || calls == 21 ? 0 : NO_EVENT;
}

int cudbgGetAPIVersion(unsigned *major, unsigned *minor, unsigned *revision) {
    return *major = 12, *minor = 2, *revision = 134, 0;
}

int cudbgGetAPI(unsigned major, unsigned minor, unsigned revision, void **api) {
    static void *table[SLOTS];
    for (int slot = 0; slot < SLOTS; slot++) table[slot] = accept;
    table[NEXT_EVENT] = next_event;
    table[NUM_DEVICES] = one_device;
    table[NUM_SMS] = one_sm;
    table[SM_TYPE] = sm_type;
#ifdef GPU_faulted
    table[VALID_WARPS] = one_warp;
    table[WARP_STATE] = faulted;
#endif
    return *api = table, 0;
}
