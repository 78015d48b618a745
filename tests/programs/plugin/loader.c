// Has no CUDA of its own. Opens, calls and closes the plugin twice.
#include <dlfcn.h>
#include <stdio.h>

int main(void) {
    for (int round = 0; round < 2; round++) {
        void *plugin = dlopen("./libplugin.so", RTLD_NOW);
        if (!plugin) {
            puts(dlerror());
            return 1;
        }
        int (*last_multiple)(int) = (int (*)(int))dlsym(plugin, "last_multiple");
        printf("round %d: %d\n", round, last_multiple(round + 2));
        fflush(stdout);
        dlclose(plugin);
    }
    return 0;
}
