# PTX alone, since ptxas takes long over such a kernel.
cuda_for compute_90 -g -G "$src/long_kernel.cu" -o long_kernel
