#pragma once

struct State {
    double x, v;
};

using Derivative = State (*)(State);
constexpr int SYSTEMS = 3;

extern __device__ Derivative systems[SYSTEMS];
extern __device__ unsigned evaluations;
extern __constant__ double parameters[2];

__device__ State operator+(State a, State b);
