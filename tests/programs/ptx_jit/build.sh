g++ -g -c "$src/main.cpp" -o ptx_jit.o
libcuda_stub ptx_jit.o
g++ ptx_jit.o -Llink-only -lcuda -o ptx_jit
