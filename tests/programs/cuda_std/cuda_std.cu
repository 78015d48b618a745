// The types of libcu++ that have printers, in a function that runs on the host and on the device.
#include <cuda/atomic>
#include <cuda/std/array>
#include <cuda/std/atomic>
#include <cuda/std/complex>
#include <cuda/std/mdspan>
#include <cuda/std/optional>
#include <cuda/std/span>
#include <cuda/std/tuple>
#include <cuda/std/utility>
#include <cuda/std/variant>

namespace cs = cuda::std;

struct Hit {
    int id;
    float depth;
};
struct Nothing {};

// It has the name of a library type, and is none.
namespace own {
template <class T> struct optional {
    T guess;
};
}

template <class... T> __host__ __device__ void keep(T &...) {}

__host__ __device__ void values(float *data, int t) {
    cs::array<int, 3> ids{t, 5, 6};
    cs::array<cs::array<double, 2>, 2> grid{{{1, 2}, {3, 4}}};
    cs::array<int, 0> no_ids{};
    cs::span<float> some(data + 1, 4);
    cs::span<const float, 2> two(data, 2);
    cs::optional<int> seven = 7, none;
    cs::optional<Hit> hit = Hit{3, 0.5f};
    cs::tuple<int, float, Hit> mixed{t, 2.5f, {8, 1.5f}};
    cs::tuple<Nothing, int, Nothing> sparse{{}, 9, {}};
    cs::pair<int, float> both{1, 1.5f};
    cs::variant<int, double, Hit> which = 2.25, last = Hit{4, 8};
    cs::complex<float> z{1, -2};
    cs::atomic<int> counter(41);
    cuda::atomic<float, cuda::thread_scope_block> sum(1.5f);
    cuda::atomic<unsigned char> small(3);
    cuda::atomic_ref<float> shared(data[2]);
    cs::mdspan<float, cs::dextents<int, 2>> rows(data, 2, 3);
    cs::mdspan<float, cs::extents<size_t, 2, cs::dynamic_extent>, cs::layout_left> columns(data, 3);
    cs::mdspan<float, cs::extents<int, 2, 2, 2>> cube(data);
    constexpr size_t any = cs::dynamic_extent;
    cs::mdspan<float, cs::extents<short, any, 3, any>> slabs(data, 2, 2);
    using Strided = cs::layout_stride::mapping<cs::dextents<int, 2>>;
    cs::mdspan<float, cs::dextents<int, 2>, cs::layout_stride> sparse_rows(
        data, Strided(cs::dextents<int, 2>(2, 2), cs::array<int, 2>{6, 2}));
    using Fixed = cs::extents<int, 2, 2>;
    cs::mdspan<float, Fixed, cs::layout_stride> corners(data, {Fixed(), cs::array<int, 2>{8, 3}});
    own::optional<int> guess{1};
    cs::array<short, 2> unused{1, 2};
    float pair[2] = {float(t), 8};
    cs::span<float> own_ids(pair, 2);
    keep(ids, grid, no_ids, some, two, seven, none, hit, mixed, sparse, both, which, last, z);
    auto backwards = ids.rbegin();
    keep(corners, own_ids, backwards);
    keep(counter, sum, small, shared, rows, columns, cube, slabs, sparse_rows, guess); // @ready
}

template <class F> __global__ void each(F f) { f(threadIdx.x); }

int main() {
    float host[12], *device, scale = 2.5f;
    for (int i = 0; i < 12; i++) host[i] = i;
    cudaMalloc(&device, sizeof host);
    cudaMemcpy(device, host, sizeof host, cudaMemcpyHostToDevice);
    values(host, 0);
    each<<<1, 4>>>([=] __device__(int t) {
        values(device, t);
        device[8 + t] = scale; // @captures
    });
    return cudaDeviceSynchronize();
}
