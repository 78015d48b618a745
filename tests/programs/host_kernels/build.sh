cuda -g -G "$src/kernels.cu" -o kernels
cuda -O3 -lineinfo "$src/kernels.cu" -o kernels_optimised
