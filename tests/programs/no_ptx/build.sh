"$nvcc" -g -gencode arch=compute_90,code=sm_90 "$src/no_ptx.cu" -o no_ptx
