# The archive's second member has no device code.
cuda -dc "$src/palette.cu" -o palette.o
echo 'int unrelated;' | gcc -x c -c - -o unrelated.o
ar rcs libpalette.a palette.o unrelated.o

with_nvrtc work_cubin_jit "$src/cubin_jit.cpp" -DDEVICE_OPTION='"-G"'
with_nvrtc work_cubin_jit_optimised "$src/cubin_jit.cpp" -DDEVICE_OPTION='"--dopt=on"'
