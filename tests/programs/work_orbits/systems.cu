#include "systems.h"

__constant__ double parameters[2];

__device__ State operator+(State a, State b) { return {a.x + b.x, a.v + b.v}; }

static __device__ __noinline__ State scale(State state, double force) {
    atomicAdd(&evaluations, 1);
    return {state.v, force * parameters[0]};
}

__device__ State spring(State s) { return scale(s, -s.x); }
__device__ State pendulum(State s) { return scale(s, -sin(s.x)); }
__device__ State van_der_pol(State s) { return scale(s, parameters[1] * (1 - s.x * s.x) * s.v - s.x); }

__device__ Derivative systems[SYSTEMS] = {spring, pendulum, van_der_pol};
