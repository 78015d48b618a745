#include <cstdio>
#include <dlfcn.h>

char *make_text() { return new char[23]; }

int main() {
    delete[] make_text();
    puts(dlopen("./libcudadebugger.so.1", RTLD_NOW) ? "loaded" : dlerror());
}
