g++ -g -c "$src/formula_jit.cpp" -DDEVICE_OPTION='"-G"' -o work_formula_jit.o
g++ -g -c "$src/formula_jit.cpp" -DDEVICE_OPTION='"--dopt=on"' -o work_formula_jit_optimised.o
libcuda_stub work_formula_jit.o
for name in work_formula_jit work_formula_jit_optimised; do
    g++ "$name.o" -Llink-only -lcuda -l:libnvrtc.so.13 -Wl,--disable-new-dtags,-rpath,"$toolkit/lib:$toolkit/lib64" -o "$name"
done
