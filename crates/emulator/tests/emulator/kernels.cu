// Each kernel is launched cooperatively as 3 blocks of 128 threads, with 64 KiB of zeros and 512 dynamic shared bytes.
#include <cassert>
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>
#include <cuda/barrier>
#include <cuda_bf16.h>
#include <cuda_pipeline.h>
#include <mma.h>

namespace cg = cooperative_groups;

extern "C" __global__ void groups(int *memory) {
    auto grid = cg::this_grid();
    auto tile = cg::tiled_partition<8>(cg::this_thread_block());
    assert(cg::reduce(tile, int(tile.thread_rank()), cg::plus<int>()) == 28);
    auto wide = cg::tiled_partition<64>(cg::this_thread_block());
    assert(cg::reduce(wide, 1, cg::plus<int>()) == 64);
    if (threadIdx.x % 4 == 1) assert(cg::coalesced_threads().size() == 8);
    memory[grid.thread_rank()] = grid.thread_rank();
    grid.sync();
    assert(memory[383 - grid.thread_rank()] == 383 - grid.thread_rank());
}

extern "C" __global__ void sort_and_scan(int *) {
    using Sort = cub::BlockRadixSort<int, 128, 2>;
    using Scan = cub::BlockScan<int, 128>;
    __shared__ Sort::TempStorage sorting;
    __shared__ Scan::TempStorage scanning;
    int t = threadIdx.x, keys[2] = {t * 74 % 256 - 9, (t * 74 + 37) % 256 - 9}, sum;
    Sort(sorting).Sort(keys);
    assert(keys[0] == 2 * t - 9 && keys[1] == 2 * t - 8);
    Scan(scanning).InclusiveSum(t, sum);
    assert(sum == t * (t + 1) / 2);
}

extern "C" __global__ void mathematics(int *) {
    double x = 0.25 + threadIdx.x * 3.5;
    float y = x;
    assert(fabs(sin(x * 1e9) * sin(x * 1e9) + cos(x * 1e9) * cos(x * 1e9) - 1) < 1e-14);
    assert(fabs(exp(log(x)) / x - 1) < 1e-14 && fabs(pow(cbrt(x), 3) / x - 1) < 1e-14);
    assert(fabsf(expf(logf(y)) / y - 1) < 1e-5f && fabsf(tanf(atanf(y)) / y - 1) < 1e-3f);
    __half2 halves = __hfma2(__floats2half2_rn(threadIdx.x, 2), __float2half2_rn(2), __float2half2_rn(1));
    assert(__low2float(halves) == 2 * threadIdx.x + 1 && __high2float(halves) == 5);
    assert(__bfloat162float(__float2bfloat16(threadIdx.x) * __float2bfloat16(2)) == 2 * threadIdx.x);
    unsigned __int128 big = (unsigned __int128)(threadIdx.x + 1) << 90;
    assert((big + 5) / (threadIdx.x + 6) * (threadIdx.x + 6) + (big + 5) % (threadIdx.x + 6) == big + 5);
}

struct Shape {
    __device__ virtual int corners() const = 0;
    __device__ virtual ~Shape() {}
};

template <int N> struct Polygon : Shape {
    __device__ int corners() const override { return N; }
};

extern "C" __global__ void virtual_calls(int *) {
    Shape *shape = threadIdx.x % 3 ? static_cast<Shape *>(new Polygon<3>) : new Polygon<4>;
    assert(shape->corners() == (threadIdx.x % 3 ? 3 : 4));
    delete shape;
}

extern "C" __global__ void asynchronous_copies(int *memory) {
    extern __shared__ __align__(16) int staged[];
#pragma nv_diag_suppress static_var_with_dynamic_init
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    int t = threadIdx.x, *own = memory + 256 * blockIdx.x;
    own[t] = t;
    own[128 + t] = -t;
    if (t == 0) init(&barrier, blockDim.x);
    __syncthreads();
    cuda::memcpy_async(cg::this_thread_block(), staged, own, cuda::aligned_size_t<16>(512), barrier);
    barrier.arrive_and_wait();
    assert(staged[127 - t] == 127 - t);
    barrier.arrive_and_wait();
    __pipeline_memcpy_async(staged + t, own + 128 + t, 4);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    assert(staged[t] == -t);
}

extern "C" __global__ void tensor_cores(int *) {
    using namespace nvcuda::wmma;
    __shared__ __align__(32) half a[16][16], b[16][16];
    __shared__ __align__(32) float product[16][16];
    if (threadIdx.x >= 32) return;
    int lane = threadIdx.x;
    for (int i = lane; i < 256; i += 32) a[i / 16][i % 16] = i % 7, b[i / 16][i % 16] = i % 5 - 2;
    __syncwarp();
    auto expected = [&](int row, int column) {
        float sum = 0;
        for (int k = 0; k < 16; k++) sum += float(a[row][k]) * float(b[k][column]);
        return sum;
    };

    fragment<matrix_a, 16, 16, 16, half, row_major> left;
    fragment<matrix_b, 16, 16, 16, half, row_major> right;
    fragment<accumulator, 16, 16, 16, float> sum;
    fill_fragment(sum, 1);
    load_matrix_sync(left, a[0], 16);
    load_matrix_sync(right, b[0], 16);
    mma_sync(sum, left, right, sum);
    store_matrix_sync(product[0], sum, 16, mem_col_major);
    __syncwarp();
    for (int i = lane; i < 256; i += 32) assert(product[i % 16][i / 16] == 1 + expected(i / 16, i % 16));

    unsigned x[4], y[2];
    float z[4] = {};
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3]) : "l"(&a[lane % 16][lane / 16 * 8]));
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.b16 {%0, %1}, [%2];" : "=r"(y[0]), "=r"(y[1]) : "l"(b[lane % 16]));
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(z[0]), "+f"(z[1]), "+f"(z[2]), "+f"(z[3]) : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));
    for (int i = 0; i < 4; i++) assert(z[i] == expected(lane / 4 + i / 2 * 8, lane % 4 * 2 + i % 2));
}
