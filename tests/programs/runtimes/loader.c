// Loads every library that it is given, and then calls the `run` of each.
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    void *libraries[argc];
    for (int index = 1; index < argc; index++) {
        libraries[index] = dlopen(argv[index], RTLD_NOW);
        if (!libraries[index]) return puts(dlerror());
    }
    for (int index = 1; index < argc; index++) ((void (*)(void))dlsym(libraries[index], "run"))();
}
