// Stops with known values on the x87's stack and in ymm1.
int main(void) {
    static const float row[8] = {1, 2.5, -3, 4, 5, 6, 7, 8};
    static const long double last = 1.1L;
    __asm__ volatile("fld1; fldz; fldpi; fldt %0; vmovups %1, %%ymm1; int3" ::"m"(last), "m"(row));
    return 0;
}
