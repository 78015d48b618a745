// A parameter that an inner block hides by something other than a variable.
int grow(int size) {
    int total = size; // @before
    {
        enum { size = 7 };
        total += size; // @hidden
    }
    return total;
}

int main() { return grow(1) != 8; }
