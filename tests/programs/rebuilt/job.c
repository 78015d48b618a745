// Calls its library until SIGTERM, and fails if a result was ever wrong.
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

long work(long);
static volatile sig_atomic_t is_over;

static void end(int signal) { is_over = 1; }

void checkpoint(void) {}

int main(void) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    signal(SIGTERM, end);
    alarm(100);
    puts("started");
    fflush(stdout);
    for (long i = 0; !is_over; i++) {
        if (work(i) != i) return 1;
        checkpoint();
        usleep(1000);
    }
}
