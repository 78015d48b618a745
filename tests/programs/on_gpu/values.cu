// One thread whose variables are of every width, in nested calls, loops and branches, with more alive than fit in registers.
#include <cstdio>

struct Pair {
    short tag;
    double weight;
};

__constant__ int offsets[2] = {3, 4};

__device__ long long fold(long long seed, int depth) {
    long long own = seed * 0x100000003 + depth;
    if (depth == 0)
        return own;
    long long inner = fold(own >> 20, depth - 1);
    long long both = own ^ inner;
    return both;
}

__device__ __forceinline__ float halve(float whole) {
    float half = whole / 2;
    return half;
}

__device__ Pair weigh(Pair pair, char letter, bool is_heavy) {
    unsigned char next = letter + 1;  // @assign_next
    if (is_heavy)
        pair.weight *= next;
    else
        pair.weight /= next;
    pair.tag -= letter;
    return pair;  // @return_pair
}

__device__ double crowd(double x, int n) {
    double a = x + 1, b = x * 3, c = a - b, d = a * b, e = c + d, f = e - x;
    long long p = n * 0x100000001, q = p + 7, r = q * 3, s = r - p, t = s ^ q;
    long long folded = fold(t, 0);
    double g = a + f, h = b + e, i = c * d;
    return a + b + c + d + e + f + g + h + i + (p + q + r + s + t + folded) % 1000;  // @crowded
}

__global__ void mingle(double *out, int count, long long wide, float scale) {
    __shared__ int tile[2];
    int sum = offsets[1], table[3] = {5, 6, 7};
    tile[0] = tile[1] = count;
    for (int index = 0; index < count; index++) {
        int term = table[index] * tile[index % 2];
        if (term % 2 == 0)
            sum += term;
        else
            sum -= 2 * term;
    }
    bool is_negative = sum < 0;
    float half = halve(scale + sum);
    long long folded = fold(wide, 2); // @unmerged
    Pair pair = {-5, half};
    Pair heavy = weigh(pair, 'a', is_negative);
    Pair light = weigh(heavy, 'z', !is_negative);
    double total = crowd(light.weight, sum);
    *out = total + folded % 100 + light.tag + half;
}

int main() {
    double *out, result = 0;
    cudaMalloc(&out, sizeof result);
    mingle<<<1, 1>>>(out, 3, 0x123456789, 2.5f);
    cudaMemcpy(&result, out, sizeof result, cudaMemcpyDeviceToHost);
    printf("%.3f\n", result);
}
