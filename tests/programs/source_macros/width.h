// It has no guard, so it counts each time that it is included.
#undef WIDTH
#define WIDTH 5
