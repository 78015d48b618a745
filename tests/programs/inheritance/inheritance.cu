// Virtual bases in device code, which lie elsewhere in an object than in the base class through which it is seen.
struct Tag {};
struct First { int first; };
struct Second { int second; };
struct Shape { __device__ virtual int sides() { return 0; } };
struct Both : virtual Tag, virtual First, virtual Second { int both; };
struct Square : virtual Shape, virtual Second, virtual Both { __device__ int sides() { return 4; } };
struct Tile : Square { long padding[3]; };

__device__ int add(Both *both, Square *square) {
    return both->first + both->second + square->first + square->sides();  // @add
}

__global__ void lay(int *out) {
    Tile tile;
    tile.first = 1, tile.second = 2, tile.both = 3;
    tile.padding[0] = tile.padding[1] = tile.padding[2] = 9;
    *out = add(&tile, &tile);
}

int main() {
    int *out;
    cudaMalloc(&out, sizeof *out);
    lay<<<1, 1>>>(out);
    return cudaDeviceSynchronize();
}
