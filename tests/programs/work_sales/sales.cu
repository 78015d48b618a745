// Totals a ledger by shop with Thrust.
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/sort.h>

#include "work.h"

int main() {
    const int SALES = 20000, SHOPS = 12;
    Random random;
    thrust::device_vector<int> shops(random.integers(SALES, SHOPS)), cents(random.integers(SALES, 9000));
    thrust::device_vector<int> names(SHOPS), totals(SHOPS), large(SALES);

    thrust::sort_by_key(shops.begin(), shops.end(), cents.begin());
    thrust::reduce_by_key(shops.begin(), shops.end(), cents.begin(), names.begin(), totals.begin());
    for (int i = 0; i < SHOPS; i++) printf("shop %d: %d\n", int(names[i]), int(totals[i]));

    auto end =
        thrust::copy_if(cents.begin(), cents.end(), large.begin(), [] __device__(int sale) { return sale > 8900; });
    printf("%td large sales, the first %d, in all %d\n", end - large.begin(), int(large[0]),
           thrust::reduce(large.begin(), end));
}
