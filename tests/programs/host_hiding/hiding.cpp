// A parameter that an inner block hides by something other than a variable.
int grow(int size) {
    int total = size; // @before
    {
        enum { size = 7 };
        total += size; // @hidden
    }
    return total;
}

#define LIMITS(n) enum { size = n, count = n }
int count = 3;

int by_macro(int size) {
    int total = size + count; // @above
    {
        LIMITS(7); // @macro
        total += size + count; // @inside
    }
    return total + size + count; // @below
}

int twice_by_macro() {
    int total = 0;
    {
        LIMITS(4);
        total += count; // @earlier
    }
    {
        LIMITS(5);
        total += count; // @later
    }
    return total;
}

int main() { return grow(1) + by_macro(1) != 30 || twice_by_macro() != 9; }
