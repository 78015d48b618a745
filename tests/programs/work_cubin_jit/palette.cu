__constant__ char SHADES[] = " .:-=+*#%@";

__device__ char shade(int steps, int limit) { return SHADES[steps * 9 / limit]; }
