for name in needle steps launches matmul; do cuda -g -G "$src/$name.cu" -o "$name"; done
cuda -O3 -lineinfo "$src/matmul.cu" -o matmul_optimised
