cuda_for compute_90 -g -G "$src/long_kernel.cu" -o kernel_1
echo '#define REPEATS(X) X X X X X X X X X X' >tenfold.h
cuda_for compute_90 -g -G -include tenfold.h "$src/long_kernel.cu" -o kernel_10
g++ -g "$src/map.cpp" -o map
