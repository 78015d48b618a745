// A job that checks its own work. Threads compute, start children, load a library and wait, without end.
// Each line of input is answered with "ok" once every thread has made two more rounds. A mistake ends the job.
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

volatile long watched;

static void require(int holds, const char *what) {
    if (holds) return;
    printf("wrong: %s\n", what);
    exit(1);
}

long triangle(long n) {
    long sum = 0;
    for (long i = 1; i <= n; i++) sum += i;
    return sum;
}

static void compute(long round) {
    long n = round % 50;
    require(triangle(n) == n * (n + 1) / 2, "a sum");
    watched = round;
}

static void start_child(long round) {
    int status;
    pid_t child = round % 2 ? fork() : vfork();
    if (child == 0 && round % 3 == 0) execl("/bin/true", "true", NULL);
    if (child == 0) _exit(triangle(3) != 6);
    require(waitpid(child, &status, 0) == child && status == 0, "a child's status");
}

static void load_library(long round) {
    void *library = dlopen("libm.so.6", RTLD_NOW);
    require(library && dlclose(library) == 0, "loading a library");
}

static void wait_for_nothing(long round) {
    struct epoll_event event;
    int set = epoll_create1(EPOLL_CLOEXEC);
    require(epoll_wait(set, &event, 1, 5) == 0 && close(set) == 0, "a wait");
}

static void *compute_once(void *round) {
    compute((long)round);
    return NULL;
}

static void start_thread(long round) {
    pthread_t thread;
    require(!pthread_create(&thread, NULL, compute_once, (void *)round) && !pthread_join(thread, NULL), "a thread");
}

static struct worker {
    void (*work)(long round);
    atomic_long rounds;
} workers[] = {{compute}, {compute}, {start_child}, {load_library}, {start_thread}, {wait_for_nothing}};

enum { WORKERS = sizeof workers / sizeof *workers };

static void *repeat(void *argument) {
    for (struct worker *worker = argument;; worker->rounds++) {
        worker->work(worker->rounds);
        usleep(3000);
    }
}

int main(void) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    pthread_t thread;
    for (int i = 0; i < WORKERS; i++) pthread_create(&thread, NULL, repeat, &workers[i]);
    while (getchar() != EOF) {
        for (int i = 0; i < WORKERS; i++)
            for (long goal = workers[i].rounds + 2; workers[i].rounds < goal;) usleep(500);
        puts("ok");
        fflush(stdout);
    }
    _exit(0);
}
