// Prints what API calls answer. Each group of calls has a process of its own, so that it starts from nothing.
#pragma once
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHOW(...) printf("%s: %s\n", #__VA_ARGS__, status_name(__VA_ARGS__))
#define VALUE(...) printf("%s = %lld\n", #__VA_ARGS__, (long long)(__VA_ARGS__))
#define GROUP(...) run_group(#__VA_ARGS__, [] { __VA_ARGS__; })

inline void run_group(const char *name, void (*group)()) {
    setvbuf(stdout, nullptr, _IOLBF, 0);
    printf("== %s\n", name);
    if (fork() == 0) {
        group();
        exit(0);
    }
    int status;
    wait(&status);
    if (status != 0) printf("ended with wait status %d\n", status);
}
