// A program with a few functions to call from. Its code is never run.
__attribute__((noinline)) int first(int x) { return x + 1; }
__attribute__((noinline)) int second(int x) { return x + 2; }
__attribute__((noinline)) int third(int x) { return x + 3; }

int main(int count, char **words) { return first(count) + second(count) + third(words != 0); }
