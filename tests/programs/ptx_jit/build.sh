g++ -g -c "$src/main.cpp" -o ptx_jit.o
g++ -g -c "$src/jit_log.cpp" -o ptx_jit_log.o
libcuda_stub ptx_jit.o ptx_jit_log.o
for name in ptx_jit ptx_jit_log; do g++ "$name.o" -Llink-only -lcuda -o "$name"; done
g++ -g -DUSE_DLSYM "$src/jit_log.cpp" -ldl -o ptx_jit_dlsym
