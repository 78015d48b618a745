// Calls that end in a longjmp, to their caller and within themselves.
#include <setjmp.h>

static jmp_buf outer, inner;

static void leave(jmp_buf target) { longjmp(target, 1); }

static int recover(void) {
    if (!setjmp(inner)) leave(inner);
    return 7;
}

int main(void) {
    volatile int result = recover();  // @recover
    if (setjmp(outer))                // @landing
        return result - 7;            // @landed
    leave(outer);                     // @leave
    return 1;
}
