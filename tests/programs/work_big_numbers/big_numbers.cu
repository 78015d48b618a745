// Finds 64-bit primes with __int128, and 256-bit Fibonacci numbers with carry chains in inline PTX.
#include "work.h"

using u64 = unsigned long long;

__device__ u64 multiply(u64 a, u64 b, u64 modulus) { return (unsigned __int128)a * b % modulus; }

__device__ bool passes_miller_rabin(u64 n, u64 base) {
    int twos = __ffsll(n - 1) - 1;
    u64 x = 1;
    for (u64 exponent = (n - 1) >> twos; exponent; exponent /= 2, base = multiply(base, base, n)) {
        if (exponent & 1) x = multiply(x, base, n);
    }
    if (x == 1) return true;
    for (int i = 0; i < twos; i++, x = multiply(x, x, n)) {
        if (x == n - 1) return true;
    }
    return false;
}

__global__ void find_primes(unsigned *masks) {
    u64 candidate = ~0ull - 2 * threadIdx.x;
    unsigned mask = __ballot_sync(~0u, passes_miller_rabin(candidate, 2) && passes_miller_rabin(candidate, 7));
    if (threadIdx.x % 32 == 0) masks[threadIdx.x / 32] = mask;
}

struct Wide {
    u64 limbs[4];
};

__device__ Wide operator+(Wide a, const Wide &b) {
    asm("add.cc.u64 %0, %0, %4; addc.cc.u64 %1, %1, %5; addc.cc.u64 %2, %2, %6; addc.u64 %3, %3, %7;"
        : "+l"(a.limbs[0]), "+l"(a.limbs[1]), "+l"(a.limbs[2]), "+l"(a.limbs[3])
        : "l"(b.limbs[0]), "l"(b.limbs[1]), "l"(b.limbs[2]), "l"(b.limbs[3]));
    return a;
}

__global__ void fibonacci(Wide *results) {
    Wide a = {{0}}, b = {{1}};
    for (int i = 0; i < 90 * (threadIdx.x + 1); i++) {
        Wide sum = a + b;
        a = b, b = sum;
    }
    results[threadIdx.x] = a;
}

int main() {
    DeviceBuffer<unsigned> masks(3);
    DeviceBuffer<Wide> results(4);
    find_primes<<<1, 96>>>(masks);
    fibonacci<<<1, 4>>>(results);
    std::vector<unsigned> found = masks.read();
    for (int i = 0; i < 96; i++) {
        if (found[i / 32] >> i % 32 & 1) printf("2^64 - %d is prime\n", 2 * i + 1);
    }
    for (Wide n : results.read())
        printf("%016llx%016llx%016llx%016llx\n", n.limbs[3], n.limbs[2], n.limbs[1], n.limbs[0]);
}
