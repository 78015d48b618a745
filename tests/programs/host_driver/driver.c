// A libcuda with a debugger interface and no device. It accepts every call, and crashes when asked for its devices.
#include <stdlib.h>

enum { SLOTS = 148, GET_NUM_DEVICES = 35, GET_NEXT_EVENT = 94, NO_EVENT = 0x16 };

unsigned cudbgApiClientPid, cudbgApiClientRevision, cudbgSessionId, cudbgDebuggerCapabilities, cudbgIpcFlag;
unsigned cudbgDebuggerInitialized, cudbgResumeForAttachDetach;

static int accept(void) { return 0; }
static int no_event(void) { return NO_EVENT; }
static int crash(void) { _Exit(1); }

int cudbgGetAPIVersion(unsigned *major, unsigned *minor, unsigned *revision) {
    *major = 13, *minor = 9, *revision = 999;
    return 0;
}

int cudbgGetAPI(unsigned major, unsigned minor, unsigned revision, void **api) {
    static int (*table[SLOTS])(void);
    for (int slot = 0; slot < SLOTS; slot++) table[slot] = accept;
    table[GET_NEXT_EVENT] = no_event;
    table[GET_NUM_DEVICES] = crash;
    *api = table;
    return major != 13 || minor != 0 || revision != cudbgApiClientRevision;
}

void cudbgApiDetach(void) {}

// The revision that the debugger speaks, if there is one.
int cuInit(unsigned flags) { return cudbgIpcFlag && cudbgApiClientPid ? cudbgApiClientRevision : flags; }
