// Calls whose arguments clang 14 misrecords, and one that it records rightly.

#define OPAQUE __attribute__((noinline, weak))
// Leaves only rbx to keep a value in.
#define OCCUPY_REGISTERS() __asm__ volatile("" ::: "rbp", "r12", "r13", "r14", "r15")

volatile long sink;

OPAQUE long three(void) { return 3; }

OPAQUE double half(void) { return 0.5; }

OPAQUE void take(long n, char *buffer) {
    sink = n;
    three();
    sink = 0; // @integer
}

OPAQUE void take_real(double x) {
    sink = x;
    three();
    sink = 0; // @real
}

OPAQUE void pass_on(long wide) {
    three();
    take(wide, 0);
    take((unsigned)wide, 0);
    sink = wide;
}

OPAQUE void reuse_register(long old) {
    char buffer[8];
    OCCUPY_REGISTERS();
    three();
    take(old, buffer);
    OCCUPY_REGISTERS();
    take(1, buffer);
}

OPAQUE void multiply_by_slot(double factor) {
    take_real(half() * factor);
    three();
}

int main(void) {
    pass_on(0x700000005);
    reuse_register(40);
    multiply_by_slot(3);
}
