// With an argument it waits for the end of its input, and says which capabilities an attaching debugger asked for.
#include <stdio.h>
#include <sys/prctl.h>

int cuInit(unsigned flags);
extern unsigned granted;
int pageable = 41;

int main(int argc, char **argv) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    printf("%d\n", cuInit(0));
    fflush(stdout);
    if (argc > 1 && getchar() == EOF) printf("%#x\n", granted);
}
