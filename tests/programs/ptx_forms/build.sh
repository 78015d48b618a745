cuda -G -ptx "$src/forms.cu" -o debug_sm90.ptx
cuda_for sm_120 -G -ptx "$src/forms.cu" -o debug_sm120.ptx
cuda -lineinfo -ptx "$src/forms.cu" -o lineinfo.ptx
for mode in none speed size; do
    cuda -fatbin -G --compress-mode="$mode" debug_sm90.ptx -o "$mode.fatbin"
done
"$nvcc" -fatbin -gencode arch=compute_100,code=compute_100 -gencode arch=compute_90a,code=compute_90a \
    -gencode arch=compute_120,code=compute_120 lineinfo.ptx -o several.fatbin
cuda -G -cubin debug_sm90.ptx -o debug.cubin
objcopy -I elf64-little --dump-section .nv_debug_ptx_txt=from_cubin.txt debug.cubin discarded.o
