// Functions whose arguments and results take each route that the x86-64 and C++ ABIs have.
#include <complex>
#include <cstdarg>
#include <immintrin.h>
#include <string>

#define KEPT __attribute__((noinline, used))

struct Copied { int v; Copied(int v) : v(v) {} Copied(const Copied &other) : v(other.v) {} };
struct Moved { int v; Moved(int v) : v(v) {} Moved(Moved &&other) : v(other.v) {} };
struct Pinned { int v; Pinned(int v) : v(v) {} Pinned(const Pinned &) = delete; };
struct OnlyMoves { int v; OnlyMoves(int v) : v(v) {} OnlyMoves(const OnlyMoves &) = delete; OnlyMoves(OnlyMoves &&) = default; };
struct Destroyed { int v; ~Destroyed() {} };
struct Defaulted { int v; ~Defaulted() = default; };
struct DefaultedLater { int v; ~DefaultedLater(); };
DefaultedLater::~DefaultedLater() = default;
struct Holder { Copied inner[1]; };
struct Converts { int v; Converts(int v) : v(v) {} template <class T> Converts(T &other) : v(other.v) {} };
template <class T> struct Box { T v; Box(T v) : v(v) {} Box(const Box &other) : v(other.v) {} };
struct Virtual { int v = 7; virtual int get() { return v; } };
struct Pair { long a, b; };
struct Mixed { double d; int i; };
struct Floats { float f[3]; };
struct __attribute__((packed)) Packed { char c; long v; };
struct __attribute__((packed)) PackedInLine { int a; char c; };
union Either { float f; int i; };
struct Bits { float f; unsigned low : 4, high : 20; double d; };
struct Empty {};
struct EmptyFirst : Empty { double d; };
struct alignas(16) Padded { int v; };
struct alignas(32) Aligned { long v; };
struct Extended { long double v; };
struct Big { long v[5]; };
struct Wrapped { __m128 v; };
enum class Small : signed char { Minus = -1 };

KEPT Copied copied(int v) { return v; }
KEPT Moved moved(int v) { return v; }
KEPT Pinned pinned(int v) { return {v}; }
KEPT OnlyMoves only_moves(int v) { return v; }
KEPT Destroyed destroyed(int v) { return {v}; }
KEPT Defaulted defaulted(int v) { return {v}; }
KEPT DefaultedLater defaulted_later(int v) { return {v}; }
KEPT Holder holder(int v) { return {{v}}; }
KEPT Converts converts(int v) { Converts first{v + 0}; Converts second(first); return second; }
KEPT Box<int> box(int v) { return v; }
KEPT Virtual with_vtable() { return {}; }
KEPT Mixed mixed(int v) { return {0.5, v}; }
KEPT Floats floats(Floats given) { return {{given.f[2], given.f[1], given.f[0]}}; }
KEPT Packed packed(int v) { return {'x', v}; }
KEPT PackedInLine packed_in_line(int v) { return {v, 'x'}; }
KEPT Either either(Either given) { given.i += 1; return given; }
KEPT Bits bits(int v) { return {1.5, 3, unsigned(v), 2.5}; }
KEPT EmptyFirst empty_first(Empty, int v, Empty, double d) { return {{}, v + d}; }
KEPT Padded padded(Padded given, int v) { return {given.v * 10 + v}; }
KEPT long aligned(Big big, Aligned given) { return big.v[4] * 10 + given.v + (long)&given % 32; }
KEPT long double extended(int v, long double a, double b, long double c) { return v * 1000 + a * 100 + b * 10 + c; }
KEPT Extended wrapped_extended(int v) { return {v + 0.5L}; }
KEPT std::complex<double> standard_complex(int v) { return {1.0, double(v)}; }
KEPT _Complex float complex_float(_Complex float given) { return given + given; }
KEPT _Complex long double complex_extended(int v) { return {1.5L, (long double)v}; }
KEPT __int128 wide(int v, __int128 given) { return given * v; }
KEPT __float128 quad(__float128 given) { return given * 2; }
KEPT __m128 lanes(float v) { return _mm_setr_ps(v, v + 1, v + 2, v + 3); }
KEPT Wrapped doubled(__m128 given, Wrapped other) { return {given + other.v}; }
KEPT __attribute__((target("avx"))) __m256 wide_lanes() { return _mm256_set1_ps(1); }
KEPT Big big(Big given, int v) { given.v[0] = v; return given; }
KEPT long late(long, long, long, long, long, Pair pair, long last) { return pair.a * 100 + pair.b * 10 + last; }
KEPT double late_floats(double, double, double, double, double, double, double, Floats three, double last) { return three.f[2] * 10 + last; }
KEPT long late_packed(Packed given, int v) { return given.v * 10 + v; }
KEPT int narrow(Small small, signed char c) { return int(small) + c; }
KEPT int takes_copied(Copied given) { return given.v; }
KEPT std::string text(int count) { return std::string(count, 'a'); }

KEPT double sum(int count, ...) {
    va_list list;
    va_start(list, count);
    double total = 0;
    while (count--)
        total += va_arg(list, double);
    total += va_arg(list, long double) + va_arg(list, Pair).b;
    va_end(list);
    return total;
}

Copied a_copied = 7;
Pair a_pair = {1, 2};
Floats three = {{1, 2, 3}};
Packed a_packed = {'x', 4};
Either an_either = {0};
Empty nothing;
Padded a_padded = {4};
Aligned an_aligned = {6};
Big a_big = {{1, 2, 3, 4, 5}};
_Complex float a_complex = {1, 2};
__int128 a_wide = (__int128)1 << 70;
__float128 a_quad = 1.25;
__m128 a_vector = {1, 2, 3, 4};
Wrapped a_wrapped = {{10, 20, 30, 40}};
Small small = Small::Minus;

int main() {
    copied(7);
    defaulted(7);
    packed(7);
    lanes(1);
    wrapped_extended(7);
    complex_extended(7);
    pinned(7);
    mixed(7);
}
