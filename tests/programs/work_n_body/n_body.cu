// Moves bodies under gravity, in tiles of shared memory, with fast math.
#include "work.h"

constexpr int BODIES = 256, TILE = 64;

__global__ void __launch_bounds__(TILE) advance(const float4 *bodies, float4 *moved, float3 *velocities, float dt) {
    __shared__ float4 tile[TILE];
    int i = blockIdx.x * TILE + threadIdx.x;
    float4 self = bodies[i];
    float3 v = velocities[i];
    for (int start = 0; start < BODIES; start += TILE) {
        tile[threadIdx.x] = bodies[start + threadIdx.x];
        __syncthreads();
#pragma unroll 8
        for (float4 other : tile) {
            float3 d = {other.x - self.x, other.y - self.y, other.z - self.z};
            float inverse = rsqrtf(d.x * d.x + d.y * d.y + d.z * d.z + 0.05f);
            float pull = dt * __expf(other.w) * inverse * inverse * inverse / BODIES;
            v.x += d.x * pull, v.y += d.y * pull, v.z += d.z * pull;
        }
        __syncthreads();
    }
    velocities[i] = v;
    moved[i] = {self.x + v.x * dt, self.y + v.y * dt, self.z + v.z * dt, self.w};
}

int main() {
    DeviceBuffer<float> bodies(Random().reals(4 * BODIES)), spare(4 * BODIES);
    DeviceBuffer<float3> velocities(BODIES);
    for (int step = 0; step < 6; step++) {
        advance<<<BODIES / TILE, TILE>>>((float4 *)bodies.data, (float4 *)spare.data, velocities, 0.1f);
        std::swap(bodies.data, spare.data);
    }
    std::vector<float> result = bodies.read();
    for (int i = 0; i < BODIES; i += 50)
        printf("body %3d: %6.3f %6.3f %6.3f\n", i, result[4 * i], result[4 * i + 1], result[4 * i + 2]);
}
