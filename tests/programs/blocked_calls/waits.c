// Each thread blocks in a system call that a stop would cut short, while the main thread causes stops until all have returned.
// The argument says which: "dlopen", "ignored", or "none" to leave them to the debugger.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { MILLISECONDS = 600, WORDS = 1 << 18 };

static const char *outcome(long result) { return result < 0 ? strerror(errno) : result ? "an event" : "timed out"; }

static const char *in_epoll(void) {
    struct epoll_event event;
    return outcome(epoll_wait(epoll_create1(0), &event, 1, MILLISECONDS));
}

static const char *in_sigtimedwait(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR2);
    return outcome(sigtimedwait(&set, NULL, &(struct timespec){0, MILLISECONDS * 1000000L}));
}

static const char *in_recv(void) {
    int ends[2];
    char byte;
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, MILLISECONDS * 1000}, sizeof(struct timeval));
    return outcome(recv(ends[0], &byte, 1, 0));
}

static int pipe_ends[2];

static const char *in_write(void) {
    static int words[WORDS];
    for (int i = 0; i < WORDS; i++) words[i] = i;
    long written = write(pipe_ends[1], words, sizeof words);
    close(pipe_ends[1]);
    return written == sizeof words ? "all written" : "a short write";
}

static const char *in_read(void) {
    FILE *input = fdopen(pipe_ends[0], "r");
    int count = 0;
    for (int word; fread(&word, sizeof word, 1, input) && word == count; count++)
        if (count % (WORDS / 8) == 0) usleep(MILLISECONDS * 1000 / 7);
    return count == WORDS && feof(input) ? "all in order" : "wrong data";
}

static void handle(int signal) {}

// A signal with a handler must still interrupt.
static const char *in_signalled_epoll(void) {
    struct epoll_event event;
    return outcome(epoll_wait(epoll_create1(0), &event, 1, 3600 * 1000));
}

static struct waiter {
    const char *name, *(*wait)(void), *outcome;
    pthread_t thread;
} waiters[] = {{"epoll_wait", in_epoll}, {"sigtimedwait", in_sigtimedwait}, {"recv", in_recv},
               {"write", in_write},      {"read", in_read},                 {"signalled", in_signalled_epoll}};

enum { WAITERS = sizeof waiters / sizeof *waiters };
static atomic_int returned;

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static void *wait_once(void *argument) {
    struct waiter *waiter = argument;
    long start = now();
    waiter->outcome = waiter->wait();
    if (now() - start < MILLISECONDS * 2 / 3) waiter->outcome = "too early";
    returned++;
    return NULL;
}

void tick(void) {}

int main(int argc, char **argv) {
    signal(SIGUSR1, handle);
    if (pipe(pipe_ends)) return 1;
    for (int i = 0; i < WAITERS; i++) pthread_create(&waiters[i].thread, NULL, wait_once, &waiters[i]);
    while (returned < WAITERS) {
        usleep(30000);
        tick();
        if (!strcmp(argv[1], "dlopen")) dlclose(dlopen("libm.so.6", RTLD_NOW));
        // An ignored signal wakes a thread only if that is traced.
        for (int i = 0; i < WAITERS && !strcmp(argv[1], "ignored"); i++) pthread_kill(waiters[i].thread, SIGCHLD);
        if (returned == WAITERS - 1) pthread_kill(waiters[WAITERS - 1].thread, SIGUSR1);
    }
    for (int i = 0; i < WAITERS; i++) printf("%s: %s\n", waiters[i].name, waiters[i].outcome);
}
