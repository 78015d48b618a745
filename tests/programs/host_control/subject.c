// Does the awkward thing that its first argument names. The exit status says whether that went as it does untraced.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4, ROUNDS = 50 };

volatile long total, handled, watched, released;
__thread int own_local = 42;
static char **arguments;

// `work` starts with instructions that a tracer can emulate, and `work_atomic` is one that it cannot.
// `blocking_syscall` is the instruction in which `raw_read` waits.
void work(void);
long raw_read(int fd, void *buffer, long size);
__asm__(".text\n"
        ".globl work, work_atomic, raw_read, blocking_syscall\n"
        "work: endbr64; push %rbp; mov %rsp, %rbp; sub $0x18, %rsp; movl $-5, -4(%rbp); mov -4(%rbp), %eax\n"
        "  lea 3(%rax), %rcx; sub %rax, %rcx; sub %rax, %rcx; jmp work_atomic; ud2\n"
        "work_atomic: lock incq total(%rip); leave; ret\n"
        "raw_read: xor %eax, %eax\n"
        "blocking_syscall: syscall; ret\n");

int original(void) { return total > 1000 ? total * 3 : 1; }
int replacement(void) { return 2; }
void checkpoint(void) {}
void *reserve(void) { return mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }
void crash(void) { *(volatile int *)0 = 0; }

double mix(long a, long b, long c, long d, long e, long f, long g, const char *text, double x, double y) {
    work();
    return a + b + c + d + e + f + g * 100 + strlen(text) * 1000 + x / y;
}

static void *rounds(void *unused) {
    for (int i = 0; i < ROUNDS; i++) work();
    return unused;
}

static void in_threads(void *(*body)(void *), int count) {
    pthread_t threads[THREADS];
    for (int i = 0; i < count; i++) pthread_create(&threads[i], 0, body, 0);
    for (int i = 0; i < count; i++) pthread_join(threads[i], 0);
}

long spawn_and_join(void) { return in_threads(rounds, 1), total; }

static void *write_watched(void *unused) { return watched = 5, unused; }
static void *execute(void *unused) { return execl(arguments[0], arguments[0], "once", NULL), unused; }
static void handle(int signal) { (void)signal, handled++; }

static void *outlive(void *main_thread) {
    pthread_join((pthread_t)main_thread, 0);
    work();
    exit(0);
}

static void *until_released(void *unused) {
    while (!released) work(), usleep(100);
    return unused;
}

static int status_of(pid_t child) {
    int status;
    return waitpid(child, &status, 0) == child ? status : -1;
}

static int once(void) { return work(), total != 1; }
static int threads(void) { return in_threads(rounds, THREADS), total != THREADS * ROUNDS; }
static int busy(void) { return in_threads(until_released, THREADS), 0; }
static int thread_exec(void) { return in_threads(execute, 1), 1; }
static int watch(void) { return in_threads(write_watched, 1), watched != 5; }
static int redirected(void) { return original() * 10 + original(); }
static int trap(void) { __asm__("int3"); return 0; }
static int stop(void) { return raise(SIGSTOP), work(), 0; }
static int echo(void) { return printf("%s|%s|%s|%d\n", arguments[2], arguments[3], getenv("WORD"), fcntl(3, F_GETFD)) < 0; }

static int main_exits(void) {
    pthread_t thread;
    pthread_create(&thread, 0, outlive, (void *)pthread_self());
    pthread_exit(0);
}

static int sudden_exit(void) {
    pthread_t thread;
    for (int i = 0; i < THREADS; i++) pthread_create(&thread, 0, until_released, 0);
    return 7;
}

static int signals(void) {
    signal(SIGRTMIN, handle);
    rounds(0);
    return total == ROUNDS ? handled : 255;
}

static int children(void) {
    pid_t child = fork();
    if (!child) _exit(once());
    if (status_of(child)) return 1;
    if (!(child = vfork())) execute(0);
    return status_of(child) || once();
}

static int reads(void) {
    char byte;
    return raw_read(0, &byte, 1) == 1 ? byte : 255;
}

static int plugin(void) {
    for (int round = 0; round < 2; round++) {
        void *library = dlopen("./plugin.so", RTLD_NOW);
        if (((int (*)(void))dlsym(library, "plugin_work"))() != 77) return 1;
        checkpoint();
        dlclose(library);
    }
    return 0;
}

int main(int count, char **words) {
#define MODE(name) if (count > 1 && !strcmp(words[1], #name)) return name();
    alarm(120);
    arguments = words;
    MODE(once) MODE(threads) MODE(busy) MODE(thread_exec) MODE(watch) MODE(redirected) MODE(trap) MODE(stop) MODE(echo)
    MODE(main_exits) MODE(sudden_exit) MODE(signals) MODE(children) MODE(reads) MODE(plugin)
    return 2;
}
