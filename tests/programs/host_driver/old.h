// Driver 535, whose table is shorter. Warp 3 of SM 1 has faulted two calls deep, and so has a warp
// of SM 69 that is gone. The driver says so only by calling the debugger's callback.
enum { READ_VALID_WARPS = 11, GET_NUM_SMS = 36, READ_CALL_DEPTH = 67, READ_RETURN_ADDRESS = 69 };
enum { SET_CALLBACK = 73, READ_EXCEPTION_STATE = 113, OLD_SLOTS = 126 };
enum { CONTEXT_CREATED = 7, MISALIGNED = 6 };

static int has_event;

static int set_callback(void (*callback)(void *)) { return has_event = 1, callback(0), 0; }
static int count_sms(unsigned device, unsigned *count) { return *count = 70, 0; }
static int valid_warps(unsigned device, unsigned sm, unsigned long *mask) { return *mask = sm == 1 ? 1 << 3 : 0, 0; }
static int call_depth(unsigned device, unsigned sm, unsigned warp, unsigned lane, unsigned *depth) { return *depth = 2, 0; }

static int next_event(unsigned queue, unsigned *event) {
    if (!has_event) return NO_EVENT;
    return has_event = 0, *event = CONTEXT_CREATED, 0;
}

static int faulted_sms(unsigned device, unsigned long *mask, unsigned words) {
    if (words < 2) abort();
    return mask[0] = 1 << 1, mask[1] = 1 << (69 - 64), 0;
}

// The words are the grid, the live and the active lanes, and the first lane's pc and exception.
static int warp_state(unsigned device, unsigned sm, unsigned warp, unsigned *state) {
    return state[0] = 1, state[7] = state[8] = 1, state[10] = 0x5000, state[15] = MISALIGNED, 0;
}

static int return_address(unsigned device, unsigned sm, unsigned warp, unsigned lane, unsigned level, unsigned long *address) {
    return *address = 0x100 * (level + 1), 0;
}

int cudbgGetAPIVersion(unsigned *major, unsigned *minor, unsigned *revision) {
    *major = 12, *minor = 2, *revision = 134;
    return 0;
}

static int finish_table(void **table, unsigned major, unsigned minor) {
    for (int slot = OLD_SLOTS; slot < SLOTS; slot++) table[slot] = crash;
    table[SET_CALLBACK] = set_callback;
    table[GET_NEXT_EVENT] = next_event;
    table[GET_NUM_SMS] = count_sms;
    table[READ_VALID_WARPS] = valid_warps;
    table[READ_EXCEPTION_STATE] = faulted_sms;
    table[READ_WARP_STATE] = warp_state;
    table[READ_CALL_DEPTH] = call_depth;
    table[READ_RETURN_ADDRESS] = return_address;
    return major == 12 && minor == 2;
}
