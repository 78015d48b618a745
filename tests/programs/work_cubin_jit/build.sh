# The archive's second member has no device code.
cuda -dc "$src/palette.cu" -o palette.o
echo 'int unrelated;' | gcc -x c -c - -o unrelated.o
ar rcs libpalette.a palette.o unrelated.o

g++ -g -c "$src/cubin_jit.cpp" -DDEVICE_OPTION='"-G"' -o work_cubin_jit.o
g++ -g -c "$src/cubin_jit.cpp" -DDEVICE_OPTION='"--dopt=on"' -o work_cubin_jit_optimised.o
libcuda_stub work_cubin_jit.o
for name in work_cubin_jit work_cubin_jit_optimised; do
    g++ "$name.o" -Llink-only -lcuda -l:libnvrtc.so.13 -Wl,--disable-new-dtags,-rpath,"$toolkit/lib:$toolkit/lib64" -o "$name"
done
