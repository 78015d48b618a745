cuda -g -G "$src/values.cu" -o values
cuda -g -G -maxrregcount=24 "$src/values.cu" -o values_spilled
cuda -g -G "$src/work.cu" -o work
cuda -O3 -g -lineinfo "$src/work.cu" -o work_optimised
g++ -g -c "$src/loaders.cpp" -o loaders.o
libcuda_stub loaders.o
g++ loaders.o -Llink-only -lcuda -l:libnvrtc.so.13 -Wl,--disable-new-dtags,-rpath,"$toolkit/lib:$toolkit/lib64" -o loaders
cuda -G -maxrregcount=24 -cubin "$src/values.cu" -o values_spilled.cubin
cuda -G -cubin "$src/guarded.ptx" -o guarded.cubin
