// k-means over points that stay in the host's memory: registered pages in, mapped pages out.
#include "work.h"

constexpr int POINTS = 2048, CLUSTERS = 5;

struct Centres {
    double2 at[CLUSTERS];
};

struct Tally {
    double x, y;
    int count;
};

// The coordinates are whole numbers, so their sums do not depend on the order.
__global__ void assign(const short2 *points, Centres centres, Tally *tallies, unsigned char *labels) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < POINTS; i += gridDim.x * blockDim.x) {
        short2 point = points[i];
        auto distance = [&](int k) { return hypot(point.x - centres.at[k].x, point.y - centres.at[k].y); };
        int nearest = 0;
        for (int k = 1; k < CLUSTERS; k++) nearest = distance(k) < distance(nearest) ? k : nearest;
        labels[i] = nearest;
        atomicAdd(&tallies[nearest].x, point.x);
        atomicAdd(&tallies[nearest].y, point.y);
        atomicAdd(&tallies[nearest].count, 1);
    }
}

int main() {
    auto points = static_cast<short2 *>(aligned_alloc(4096, POINTS * sizeof(short2)));
    Random random;
    for (int i = 0; i < POINTS; i++)
        points[i] = {short(i % 5 * 300 - random.below(400)), short(i % 3 * 200 - random.below(500))};
    short2 *device_points;
    unsigned char *labels, *device_labels;
    CHECK(cudaHostRegister(points, POINTS * sizeof(short2), cudaHostRegisterMapped));
    CHECK(cudaHostGetDevicePointer(&device_points, points, 0));
    CHECK(cudaHostAlloc(&labels, POINTS, cudaHostAllocMapped));
    CHECK(cudaHostGetDevicePointer(&device_labels, labels, 0));

    Centres centres;
    for (int k = 0; k < CLUSTERS; k++) centres.at[k] = {points[k].x + 0.137 * k, points[k].y + 0.291};
    for (int round = 0; round < 4; round++) {
        DeviceBuffer<Tally> tallies(CLUSTERS);
        assign<<<3, 128>>>(device_points, centres, tallies, device_labels);
        double2 *centre = centres.at;
        for (Tally tally : tallies.read()) *centre++ = {tally.x / tally.count, tally.y / tally.count};
    }
    for (double2 centre : centres.at) printf("%.4f %.4f\n", centre.x, centre.y);
    printf("labels %08x\n", checksum(std::vector<char>(labels, labels + POINTS)));
    CHECK(cudaFreeHost(labels));
    CHECK(cudaHostUnregister(points));
    free(points);
}
