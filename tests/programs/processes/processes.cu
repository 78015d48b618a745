// Launches a kernel before and after fork and system(), in a child that has called exec, and after its own exec.
#include <cstdio>
#include <cstdlib>
#include <sys/wait.h>
#include <unistd.h>

__global__ void successor(int *result, int seed) {
    *result = seed + 1;  // @kernel
}

static int launch(int seed) {
    int host = -1, *result;
    cudaMalloc(&result, sizeof host);
    successor<<<1, 1>>>(result, seed);
    cudaMemcpy(&host, result, sizeof host, cudaMemcpyDeviceToHost);
    cudaFree(result);
    return host;
}

static void report(const char *stage, int value) {
    printf("%s %d\n", stage, value);  // @report
    fflush(stdout);
}

static void execute(const char *program, const char *seed, const char *status) {
    execl(program, program, seed, status, nullptr);
    _exit(99);
}

int main(int argc, char **argv) {
    if (argc == 3) {
        report("executed", launch(atoi(argv[1])));
        return atoi(argv[2]);
    }
    report("first", launch(10));

    pid_t child = fork();
    if (child == 0) {
        report("forked", 0);
        execute(argv[0], "20", "7");
    }
    int status;
    waitpid(child, &status, 0);
    report("child status", WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status));

    status = system("echo from the shell; exit 3");
    report("shell status", WEXITSTATUS(status));

    report("second", launch(30));
    execute(argv[0], "40", "0");
}
