// One of each thing that host debug information describes.
#include "shapes.h"

struct Flags {
    unsigned low : 3;
    int middle : 7;
    unsigned long wide : 40;
};

struct Base {
    int base = 1;
};

struct Derived : virtual Base {
    static int count;
    static const int limit = 9;
    int own = 2;
    int sum(int more) const;
};

int Derived::count = 5;

int Derived::sum(int more) const { // @sum
    return base + own + more + limit; // @summed
}

namespace ns {
enum Colour { red = -1, green = 200 };
enum class Mode : unsigned char { fast = 200 };
Colour colour = green;
Mode mode = Mode::fast;

template <typename T> __attribute__((noinline)) T twice(T value) {
    return value + value; // @twice
}
} // namespace ns

namespace {
volatile int unnamed = 3;
}

static int per_file = 1;
thread_local int per_thread = 4;
Flags flags{1, -2, 3};
Hidden *hidden;
float grid[2][3];

static inline __attribute__((always_inline)) int bump(int by) {
    unnamed = unnamed + by; // @bump
    return unnamed;
}

// @between

__attribute__((noinline)) int total(int length) { // @total
    static int calls; // @no_code
    volatile int values[length]; // @values
    int result = calls++;
    for (int i = 0; i < length; i++) { // @loop
        values[i] = bump(i); // @call
        result += values[i];
    }
    return result;
}

int main(int argc, char **) {
    struct Local {
        short only;
    } local{1};
    auto add = [&](int more) {
        return more + local.only; // @lambda
    };
    hidden = make_hidden(); // @main
    Derived derived;
    return derived.sum(argc) + ns::twice(argc) + ns::twice(1.0 * argc) + total(argc) + add(per_file++) + per_thread +
           flags.low + grid[1][1] + Derived::count + ns::colour;
}
