// Pointers that the compiler removes, and parameters that have changed since the call.
#define KEPT __attribute__((noinline))

struct Point {
    int x, y;
};
struct Ends {
    const int *low, *high;
};

volatile int sink;
KEPT int use(int value) { return sink = value, sink - value; }

static inline int sum(Point *point, const int &count, const int **indirect, const Ends *ends) {
    int total = use(point->x);
    total += use(point->y + count + **indirect + *ends->low + *ends->high); // @sum
    return total + point->x + point->y + count;
}

KEPT int changed(int n, double scale, const int &referred) {
    int count = n + 1, low = n - 1;
    const int *direct = &count;
    Point point;
    point.x = n, point.y = 7;
    Ends ends;
    ends.low = &low, ends.high = &count;
    n = sum(&point, count, &direct, &ends) * scale + referred;
    use(n); // @changed
    return n;
}

// No instruction comes before the exchange, so the parameters start in each other's registers.
KEPT int exchanged(int a, int b) {
    int kept = a;
    a = b;
    b = kept;
    use(a - b); // @exchanged
    return sink;
}

int main() {
    int one = 1;
    return changed(5, 2.5, one) + exchanged(3, 4) == 0;
}
