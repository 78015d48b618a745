// With -DNEW, `work` begins where the old one is in the middle of an instruction.
#ifdef NEW
void added(void) {}
#endif

long work(long x) {
    long sum = x + 0x1111111111111111;
    return sum - 0x1111111111111111;
}

#ifdef MAIN
int main(void) { return work(0); }
#endif
