"$nvcc" -g -G -gencode arch=compute_90,code=sm_90 "$src/cubin_only.cu" -o cubin_only
"$nvcc" -g -lineinfo -gencode arch=compute_90,code=sm_90 "$src/cubin_only.cu" -o cubin_only_optimised
