g++ -g -c "$src/load.cpp" -o load.o
libcuda_stub load.o
g++ load.o -Llink-only -lcuda -o load
for name in kernel helper; do
    cuda -G -rdc=true -cubin "$src/$name.cu" -o "$name.cubin"
    cuda -lineinfo -rdc=true -cubin "$src/$name.cu" -o "${name}_optimised.cubin"
done
cuda -G -dlink -cubin kernel.cubin helper.cubin -o linked.cubin
cuda -dlink -cubin kernel_optimised.cubin helper_optimised.cubin -o linked_optimised.cubin
mkdir -p triton/entry
cuda -lineinfo -cubin "$src/scale.ptx" -o triton/entry/scale.cubin
cp "$src/scale.ttir" triton/entry
