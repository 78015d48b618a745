// The math library, on ordinary and extreme arguments, compared with the host's in long double.
//
// The cases leave out the arguments whose result is a NaN. With NANS in the environment they take only those, and
// print the name of each function that has any.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cmath>
#include <limits>

#include "vectors.h"

using Real = long double;
constexpr Real PI = 3.14159265358979323846264338327950288L;

template <class T> struct Limits {
    static constexpr Real tiny = std::numeric_limits<T>::denorm_min(), huge = std::numeric_limits<T>::max() / 4;
    static constexpr Real tolerance = sizeof(T) == 4 ? 1e-4 : 1e-10;
};
template <> struct Limits<__half> {
    static constexpr Real tiny = 0x1p-24, huge = 65504, tolerance = 1e-2;
};
template <> struct Limits<__nv_bfloat16> {
    static constexpr Real tiny = 0x1p-126, huge = 0x1p127, tolerance = 5e-2;
};

static int wrong;

template <class T> void compare(const char *name, void (*kernel)(const T *, const T *, T *), Real (*reference)(Real, Real)) {
    const Real sizes[] = {0, Limits<T>::tiny, 0.25, 0.5, 1, 2, 2.5, 11, 200, Limits<T>::huge, INFINITY};
    const bool wants_nans = getenv("NANS");
    std::vector<T> xs, ys;
    std::vector<Real> wanted;
    for (int i = 0; i < 22 * 22; i++) {
        Real x = sizes[i % 11] * (i / 11 % 2 ? -1 : 1), y = sizes[i / 22 % 11] * (i / 242 ? -1 : 1);
        if (std::isnan(reference(x, y)) != wants_nans) continue;
        xs.push_back(T(double(x)));
        ys.push_back(T(double(y)));
        wanted.push_back(double(T(double(reference(x, y)))));
    }
    if (wanted.empty()) return;
    if (wants_nans) printf("gives NaNs: %s\n", name), fflush(stdout);
    Buffer<T> x(xs), y(ys), out(xs.size());
    kernel<<<1, xs.size()>>>(x.data, y.data, out.data);
    std::vector<T> results(xs.size());
    cudaMemcpy(results.data(), out.data, xs.size() * sizeof(T), cudaMemcpyDeviceToHost);
    for (size_t i = 0; i < xs.size(); i++) {
        Real found = double(results[i]), error = fabsl(found - wanted[i]) / (1 + fabsl(wanted[i]));
        if (wants_nans ? std::isnan(found) : found == wanted[i] || error < Limits<T>::tolerance) continue;
        printf("%s of %g and %g is %Lg and should be %Lg\n", name, double(xs[i]), double(ys[i]), found, wanted[i]);
        wrong++;
        break;
    }
}

static std::vector<void (*)()> floats, doubles, halves, bfloats;

// A kernel that computes `call` from x and y. The host computes `reference`.
#define FUNCTION(list, T, name, call, reference)                                                     \
    __global__ void name(const T *xs, const T *ys, T *out) {                                         \
        T x = xs[threadIdx.x], y = ys[threadIdx.x];                                                  \
        out[threadIdx.x] = call;                                                                     \
    }                                                                                                \
    static auto name##_entry = list.emplace_back([] {                                                \
        compare<T>(#name, name, [](Real x, Real y) -> Real { return reference; });                   \
    });
#define FLOAT(name, arguments, reference) FUNCTION(floats, float, float_##name, name arguments, reference)
#define BOTH(name, arguments, reference) \
    FLOAT(name##f, arguments, reference) FUNCTION(doubles, double, double_##name, name arguments, reference)
#define STANDARD(name, arguments) BOTH(name, arguments, name##l arguments)
#define HALF(name, arguments, reference)                               \
    FUNCTION(halves, __half, half_##name, name arguments, reference) \
    FUNCTION(bfloats, __nv_bfloat16, bfloat_##name, name arguments, reference)

// Solves an increasing function for `y`, between -limit and limit.
static Real inverse(Real (*function)(Real), Real y, Real limit) {
    Real low = -limit, high = limit;
    for (int i = 0; i < 80; i++) (function((low + high) / 2) < y ? low : high) = (low + high) / 2;
    return low;
}
static Real inverse_erfc(Real y) {
    if (y < 0 || y > 2) return NAN;
    if (y == 0 || y == 2) return (1 - y) * INFINITY;
    return inverse([](Real x) { return -erfcl(x); }, -y, 30);
}
static Real scaled_erfc(Real x) { return x > 100 ? (1 - 0.5 / x / x + 0.75 / x / x / x / x) / x / sqrtl(PI) : expl(x * x) * erfcl(x); }
static Real bessel_i(int order, Real x) {
    Real size = fabsl(x) > 1000 ? INFINITY : std::cyl_bessel_il(order, fabsl(x) < 1e-30 ? 0 : fabsl(x));
    return order && x < 0 ? -size : size;
}
static Real length(Real x, Real y, Real z = 0) { return hypotl(hypotl(x, y), z); }

template <class T> __device__ T sine_plus_cosine(T x) {
    T sine, cosine;
    sincos(x, &sine, &cosine);
    return sine + cosine;
}
template <class T> __device__ T parts(T x) {
    int exponent;
    T whole;
    return frexp(modf(x, &whole), &exponent) + exponent;
}
template <class T> __device__ T rest(T x, T y) {
    int quotient;
    return remquo(x, y, &quotient);
}
static Real parts_on_host(Real x) {
    int exponent;
    Real whole, fraction = frexpl(modfl(x, &whole), &exponent);
    return fraction + exponent;
}

STANDARD(acos, (x))
STANDARD(acosh, (x))
STANDARD(asin, (x))
STANDARD(asinh, (x))
STANDARD(atan, (x))
STANDARD(atan2, (x, y))
STANDARD(atanh, (x))
STANDARD(cbrt, (x))
STANDARD(ceil, (x))
STANDARD(copysign, (x, y))
STANDARD(cos, (x))
STANDARD(cosh, (x))
STANDARD(erf, (x))
STANDARD(erfc, (x))
STANDARD(exp, (x))
STANDARD(exp10, (x))
STANDARD(exp2, (x))
STANDARD(expm1, (x))
STANDARD(fabs, (x))
STANDARD(fdim, (x, y))
STANDARD(floor, (x))
STANDARD(fma, (x, y, x))
STANDARD(fmax, (x, y))
STANDARD(fmin, (x, y))
STANDARD(fmod, (x, y))
STANDARD(hypot, (x, y))
STANDARD(j0, (x))
STANDARD(j1, (x))
STANDARD(ldexp, (x, 5))
STANDARD(lgamma, (x))
STANDARD(log, (x))
STANDARD(log10, (x))
STANDARD(log1p, (x))
STANDARD(log2, (x))
STANDARD(logb, (x))
STANDARD(nearbyint, (x))
STANDARD(pow, (x, y))
STANDARD(remainder, (x, y))
STANDARD(rint, (x))
STANDARD(round, (x))
STANDARD(scalbn, (x, -5))
STANDARD(sin, (x))
STANDARD(sinh, (x))
STANDARD(sqrt, (x))
STANDARD(tan, (x))
STANDARD(tanh, (x))
STANDARD(tgamma, (x))
STANDARD(trunc, (x))
STANDARD(y0, (x))
STANDARD(y1, (x))
// At 0, the recurrences of jn and yn do not give the limit.
BOTH(jn, (3, fabs(x) + 1), jnl(3, fabsl(x) + 1))
BOTH(yn, (3, fabs(x) + 1), ynl(3, fabsl(x) + 1))
BOTH(nextafter, (x, x / 2), std::isinf(x) ? x : x * (1 - 1e-18L))
BOTH(cospi, (x), cosl(PI * fmodl(x, 2)))
BOTH(sinpi, (x), sinl(PI * fmodl(x, 2)))
BOTH(cyl_bessel_i0, (x), bessel_i(0, x))
BOTH(cyl_bessel_i1, (x), bessel_i(1, x))
BOTH(erfcinv, (x), inverse_erfc(x))
BOTH(erfcx, (x), scaled_erfc(x))
BOTH(erfinv, (x), inverse_erfc(1 - x))
BOTH(normcdf, (x), erfcl(-x / sqrtl(2)) / 2)
BOTH(normcdfinv, (x), -sqrtl(2) * inverse_erfc(2 * x))
BOTH(norm3d, (x, y, x), length(x, y, x))
BOTH(norm4d, (x, y, x, 0), length(x, y, x))
BOTH(rcbrt, (x), 1 / cbrtl(x))
BOTH(rhypot, (x, y), 1 / length(x, y))
BOTH(rnorm3d, (x, y, x), 1 / length(x, y, x))
BOTH(rnorm4d, (x, y, x, 0), 1 / length(x, y, x))
BOTH(rsqrt, (x), 1 / sqrtl(x))
FLOAT(sine_plus_cosine, (x), sinl(x) + cosl(x))
FLOAT(parts, (x), parts_on_host(x))
FLOAT(rest, (x, y), remainderl(x, y))
FUNCTION(doubles, double, double_sine_plus_cosine, sine_plus_cosine(x), sinl(x) + cosl(x))
FUNCTION(doubles, double, double_parts, parts(x), parts_on_host(x))
FUNCTION(doubles, double, double_rest, rest(x, y), remainderl(x, y))
FLOAT(__expf, (x), expl(x))
FLOAT(__logf, (x), logl(x))
FLOAT(__saturatef, (x), fminl(fmaxl(x, 0), 1))
FLOAT(__frsqrt_rn, (x), 1 / sqrtl(x))
FLOAT(__fdiv_rn, (x, y), x / y)
HALF(hceil, (x), ceill(x))
HALF(hcos, (x), cosl(x))
HALF(hexp, (x), expl(x))
HALF(hexp10, (x), exp10l(x))
HALF(hexp2, (x), exp2l(x))
HALF(hfloor, (x), floorl(x))
HALF(hlog, (x), logl(x))
HALF(hlog10, (x), log10l(x))
HALF(hlog2, (x), log2l(x))
HALF(hrcp, (x), 1 / x)
HALF(hrint, (x), rintl(x))
HALF(hrsqrt, (x), 1 / sqrtl(x))
HALF(hsin, (x), sinl(x))
HALF(hsqrt, (x), sqrtl(x))
HALF(htanh, (x), tanhl(x))
HALF(htrunc, (x), truncl(x))
HALF(__hadd, (x, y), x + y)
HALF(__hdiv, (x, y), x / y)
HALF(__hfma, (x, y, x), x * y + x)
HALF(__hmax, (x, y), fmaxl(x, y))
HALF(__hmul, (x, y), x * y)
FUNCTION(halves, __half, half_pair, __high2half(h2sqrt(__h2div(__half2(x, x), __half2(y, y)))), sqrtl(double(__half(double(x / y)))))

static void run(const std::vector<void (*)()> &functions) {
    for (auto function : functions) function();
    expect(wrong, 0);
}
CASE(of_floats) { run(floats); }
CASE(of_doubles) { run(doubles); }
CASE(of_halves) { run(halves); }
CASE(of_bfloats) { run(bfloats); }
