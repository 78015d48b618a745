// Two variables that the optimiser keeps in one register.
#include <stdio.h>

__attribute__((noipa)) void show(int number) {
    int copy = number;
    puts("before");
    printf("%d\n", number); // @shared
    printf("%d\n", copy);
}

int main(void) {
    show(3);
}
