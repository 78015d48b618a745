// Tabulates the math library, in both precisions.
#include "work.h"

#define OF_ONE(X)                                                                                                     \
    X(sin) X(cos) X(tan) X(asin) X(acos) X(atan) X(sinh) X(cosh) X(tanh) X(asinh) X(acosh) X(atanh) X(exp) X(exp2)    \
    X(exp10) X(expm1) X(log) X(log2) X(log10) X(log1p) X(logb) X(sqrt) X(rsqrt) X(cbrt) X(rcbrt) X(erf) X(erfc)       \
    X(erfinv) X(erfcx) X(normcdfinv) X(lgamma) X(tgamma) X(j0) X(y1) X(cyl_bessel_i0) X(sinpi) X(round) X(rint)       \
    X(ceil) X(trunc)
#define OF_TWO(X) X(pow) X(atan2) X(hypot) X(fmod) X(remainder) X(nextafter) X(copysign) X(fmin)

constexpr int POINTS = 7;

template <class T> __global__ void tabulate(const double *points, double *table) {
    T x = points[threadIdx.x], y = 1.75;
    table += threadIdx.x;
#define ONE(f) *table = f(x), table += POINTS;
#define TWO(f) *table = f(x, y), table += POINTS;
    OF_ONE(ONE) OF_TWO(TWO)
}

int main() {
#define NAME(f) #f,
    std::vector<const char *> names = {OF_ONE(NAME) OF_TWO(NAME)};
    DeviceBuffer<double> points(std::vector<double>{-2.5, -0.0, 0x1p-130, 0.3125, 7.25, 1e10, 1 / 0.0});
    DeviceBuffer<double> table(names.size() * POINTS);
    // The library starts from approximate instructions, so its last digits are the hardware's own.
    for (int digits : {4, 12}) {
        (digits == 4 ? tabulate<float> : tabulate<double>)<<<1, POINTS>>>(points, table);
        std::vector<double> values = table.read();
        for (size_t i = 0; i < values.size(); i++) {
            if (i % POINTS == 0) printf("%s:", names[i / POINTS]);
            printf(" %.*g%s", digits, values[i], i % POINTS == POINTS - 1 ? "\n" : "");
        }
    }
}
