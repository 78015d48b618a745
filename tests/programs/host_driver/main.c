#include <stdio.h>

int cuInit(unsigned flags);

int main(void) { printf("%d\n", cuInit(0)); }
