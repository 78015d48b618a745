// With -G this is megabytes of PTX.
#include <thrust/device_vector.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>

#include <cstdio>

int main() {
    thrust::device_vector<int> keys(10000);
    thrust::sequence(keys.begin(), keys.end(), 0, -1);
    thrust::sort(keys.begin(), keys.end());
    printf("%d\n", int(keys[0]));  // @sorted
}
