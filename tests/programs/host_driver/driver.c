// A libcuda with a debugger interface and one idle device. It accepts every call, and crashes when asked for a warp's
// state. The build makes variants of it:
//   CHIP          the device's architecture
//   OLD           it is driver 535, whose device has a warp that has faulted (old.h)
//   DESCRIPTOR    it is attached to as drivers from 590 are, and aborts if it is attached to by a call
// Otherwise it refuses the first two calls to attach, as a driver does while one of its locks is held.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef CHIP
#define CHIP "sm_90"
#endif

enum { GET_SM_TYPE = 34, GET_NUM_DEVICES = 35, GET_NEXT_EVENT = 94, READ_GLOBAL_MEMORY = 101, GET_CAPABILITIES = 134 };
enum { READ_PINNED_MEMORY = 58, INITIALIZE_ATTACH_STUB = 82, READ_WARP_STATE = 97, SLOTS = 148 };
enum { MAPPING_FAILED = 0x09, NO_EVENT = 0x16, NOT_DEVICE_MEMORY = 0x1e, CANNOT_ATTACH = 0x28 };

unsigned cudbgApiClientPid, cudbgApiClientRevision, cudbgSessionId, cudbgDebuggerCapabilities, cudbgIpcFlag;
unsigned cudbgDebuggerInitialized, cudbgResumeForAttachDetach, cudbgAttachHandlerAvailable;
unsigned long cudbgReportedDriverInternalErrorCode;
// What the debugger asked for, when attaching last succeeded.
unsigned granted;

static int accept(void) { return 0; }
static int no_event(void) { return NO_EVENT; }
static int crash(void) { _Exit(1); }
static int not_device_memory(void) { return NOT_DEVICE_MEMORY; }
static int mapping_failed(void) { return MAPPING_FAILED; }
static int one_device(unsigned *count) { return *count = 1, 0; }
static int sm_type(unsigned device, char *text) { return strcpy(text, CHIP), 0; }
static int capabilities(unsigned *bits) { return *bits = 0xf, 0; }

#ifdef OLD
#include "old.h"
#else
int cudbgGetAPIVersion(unsigned *major, unsigned *minor, unsigned *revision) {
    *major = 13, *minor = 9, *revision = 999;
    return 0;
}

static int finish_table(void **table, unsigned major, unsigned minor) { return major == 13 && minor == 0; }
#endif

int cudbgGetAPI(unsigned major, unsigned minor, unsigned revision, void **api) {
    static void *table[SLOTS];
    for (int slot = 0; slot < SLOTS; slot++) table[slot] = accept;
    table[GET_NEXT_EVENT] = no_event;
    table[GET_NUM_DEVICES] = one_device;
    table[GET_SM_TYPE] = sm_type;
    table[GET_CAPABILITIES] = capabilities;
    table[READ_GLOBAL_MEMORY] = not_device_memory;
    table[READ_PINNED_MEMORY] = mapping_failed;
    table[READ_WARP_STATE] = crash;
#ifdef DESCRIPTOR
    table[INITIALIZE_ATTACH_STUB] = crash;
#endif
    *api = table;
    return !finish_table(table, major, minor) || revision != cudbgApiClientRevision;
}

void cudbgApiDetach(void) {}

#ifdef DESCRIPTOR
int cudbgInitiateDebuggerAttachProcedureFd = -1;
static int requests[2];

void cudbgReportAttachProcedureFinished(void) {}
void cudbgApiAttach(void) { abort(); }

static void *serve_requests(void *unused) {
    for (char byte; read(requests[0], &byte, 1) == 1; cudbgReportAttachProcedureFinished()) {
        usleep(20000);
        granted = cudbgDebuggerCapabilities;
        cudbgDebuggerInitialized = 1;
    }
    return 0;
}

static void prepare_attaching(void) {
    pthread_t thread;
    if (pipe(requests) == 0 && pthread_create(&thread, 0, serve_requests, 0) == 0)
        cudbgInitiateDebuggerAttachProcedureFd = requests[1];
}
#else
void cudbgApiAttach(void) {
    static int calls;
    if (++calls <= 2) cudbgReportedDriverInternalErrorCode = CANNOT_ATTACH;
    else granted = cudbgDebuggerCapabilities;
}

static void prepare_attaching(void) {}
#endif

// The revision that the debugger speaks, if there is one.
int cuInit(unsigned flags) {
    prepare_attaching();
    cudbgAttachHandlerAvailable = 1;
    return cudbgIpcFlag && cudbgApiClientPid ? cudbgApiClientRevision : flags;
}
