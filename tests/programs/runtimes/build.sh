# The test builds calls.cpp once for each version of the runtime.
gcc "$src/loader.c" -ldl -o loader
