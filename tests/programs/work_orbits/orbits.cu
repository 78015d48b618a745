// Integrates equations of motion that another file defines, through function pointers, with separate compilation.
#include "systems.h"
#include "work.h"

__constant__ double step_size;
__device__ unsigned evaluations;

// Its namesake in the other file is a different function.
static __device__ __noinline__ State scale(State state, double factor) { return {state.x * factor, state.v * factor}; }

__global__ void integrate(int system, State *states) {
    Derivative f = systems[system];
    State s = {0.1 + 0.05 * threadIdx.x, 0};
    for (int step = 0; step < 50; step++) {
        State a = f(s), b = f(s + scale(a, step_size / 2)), c = f(s + scale(b, step_size / 2)),
              d = f(s + scale(c, step_size));
        s = s + scale(a + scale(b + c, 2) + d, step_size / 6);
    }
    states[threadIdx.x] = s;
}

int main() {
    double step = 0.05, stiffness[] = {2.5, 0.75};
    CHECK(cudaMemcpyToSymbol(step_size, &step, sizeof step));
    CHECK(cudaMemcpyToSymbol(parameters, stiffness, sizeof stiffness));
    DeviceBuffer<State> states(40);
    for (int system = 0; system < SYSTEMS; system++) {
        integrate<<<1, 40>>>(system, states);
        State last = states.read().back();
        printf("system %d: x = %.9f, v = %.9f\n", system, last.x, last.v);
    }
    unsigned count;
    CHECK(cudaMemcpyFromSymbol(&count, evaluations, sizeof count));
    printf("%u evaluations\n", count);
}
