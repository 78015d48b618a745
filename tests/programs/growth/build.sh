# nvcc takes minutes over ten thousand local structs.
cuda_for compute_90 -g -G -DWITHOUT_STRUCTS "$src/long_kernel.cu" -o kernel_1
echo '#define REPEATS(X) X X X X X X X X X X' >tenfold.h
cuda_for compute_90 -g -G -DWITHOUT_STRUCTS -include tenfold.h "$src/long_kernel.cu" -o kernel_10
g++ -g "$src/map.cpp" -o map
