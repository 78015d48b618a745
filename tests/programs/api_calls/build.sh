g++ -g -c "$src/driver.cpp" "$src/habits.cpp"
libcuda_stub driver.o habits.o
for name in driver habits; do g++ "$name.o" -Llink-only -lcuda -ldl -pthread -o "$name"; done
cuda -lineinfo -ptx "$src/kernels.cu" -o kernels.ptx
cuda -lineinfo -fatbin "$src/kernels.cu" -o kernels.fatbin
cuda -G -cubin "$src/kernels.cu" -o debug.cubin
cuda -cubin "$src/kernels.cu" -o plain.cubin

cuda "$src/runtime.cu" -o runtime
cuda --default-stream per-thread "$src/graphs.cu" -o graphs
cuda -rdc=true "$src/linked_main.cu" "$src/linked_part.cu" -o linked
