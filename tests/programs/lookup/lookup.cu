// Each way in which C++ hides a global. It builds as device code, and as host code with a plain C++ compiler.
#ifndef __CUDACC__
#define __device__
#define __global__
#endif

__device__ int size = 1, rate = 2, depth = 3;
typedef char Element;

namespace tuning {
__device__ int rate = 20, gain = 21;
namespace fine {
__device__ int depth = 22;
}
namespace coarse {
using namespace fine;
__device__ int directed() {
    return depth; // @directed
}
} // namespace coarse
} // namespace tuning

namespace borrowing {
using tuning::rate;
__device__ int borrowed() {
    return rate; // @borrowed
}
} // namespace borrowing

__device__ int declared() {
    volatile int sum = rate; // @before
    using tuning::rate;
    using namespace tuning;
    return sum + rate + gain; // @declared
}

enum Mode { slow, fast };

template <int size, class Element, unsigned long rate = 5, bool depth = true, Mode mode = fast>
__device__ int instance() {
    Mode copy = mode;
    int sum = size + sizeof(Element) + rate + depth + copy; // @instance
    constexpr int gain = 6;
    auto add = [](int more) {
        return more + size + gain; // @lambda
    };
    return add(sum);
}

template <class T, int size> struct Tile;
template <int size> struct Tile<float, size> {
    static constexpr int depth = 31;
    template <int rate> __device__ int outside();
};

template <int size> template <int rate> __device__ int Tile<float, size>::outside() {
    return size + rate + depth; // @outside
}

__device__ int enumerated() {
    enum { size = 40 };
    enum Level { rate = 41 };
    typedef short Element;
    static int depth = 42;
    Element level = Level(depth++ - 1);
    Level kept = rate;
    {
        enum Inner { depth = 45 };
        volatile Inner inner = depth;
        level += inner; // @inner
    }
    return size + level + kept; // @enumerated
}

__device__ int aliased() {
    using Element = double;
    Element value = 1;
    return value; // @aliased
}

__device__ int excluded(int count) {
#if 0
    int size = 3;
#endif
#ifdef NEVER
    int rate = 3;
#endif
    return count + size + rate; // @excluded
}

struct Holder {
    int size = 60;
    __device__ int captured() {
        auto read = [this] {
            return size + rate; // @captured
        };
        return read();
    }
    static constexpr int rate = 61;
};

__device__ void flags(int *out) {
    for (int i = 0; i < 3; i++) {
        bool is_odd = i & 1;
        *out += is_odd; // @odd
        bool is_late = i > 0;
        *out += is_late;
        is_late = i > 1;
        *out += is_late; // @late
    }
}

#ifndef __CUDACC__
struct Base { static int rate; enum { depth = 52 }; };
struct Derived : Base { static int size; static int method() {
    return size + rate + depth; // @static
} };
int Base::rate = 51, Derived::size = 50;
#endif

__global__ void all(int *out) {
    *out = size + rate + depth + Element(1);
    *out += tuning::coarse::directed();
    *out += borrowing::borrowed();
    *out += declared();
    *out += instance<-10, float>();
    *out += Tile<float, 30>().outside<32>();
    *out += enumerated();
    *out += aliased();
    *out += excluded(*out);
    *out += Holder().captured();
    *out = 0;
    flags(out);
}

int main() {
#ifdef __CUDACC__
    int *out;
    cudaMalloc(&out, sizeof(int));
    all<<<1, 1>>>(out);
    cudaDeviceSynchronize();
#else
    int out;
    all(&out);
    Derived::method();
#endif
}
