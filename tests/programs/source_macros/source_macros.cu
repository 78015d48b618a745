// Macros in device code, which nvcc's debug information leaves out.
#include "tiles.h"

#define AT(row, column) \
    ((row) * TILE + (column)) // row-major
/*
#define AT(row, column) 0
*/
#define GONE 1
#undef GONE

#include "width.h"
#undef WIDTH
#define WIDTH 9
#include "width.h"
#undef TILE_ROWS
#define TILE_ROWS 3
#include "tiles.h"

#define SAVED 1
#pragma push_macro("SAVED")
#undef SAVED
#define SAVED 2
#pragma pop_macro("SAVED")

__global__ void fill(int *cells) {
    int cell = AT(threadIdx.y, threadIdx.x);
    cells[cell] = cell + PADDING;
} // @filled

#define BELOW 1

int main() {
    int *cells;
    cudaMalloc(&cells, TILE * TILE * sizeof(int));
    fill<<<BELOW, dim3(TILE, TILE)>>>(cells);
    return cudaDeviceSynchronize();
}
