for architecture in sm_75 sm_90 sm_120; do
    cuda_for "$architecture" -G -ptx "$src/kernels.cu" -o "$architecture.ptx"
    cuda_for "$architecture" -G -cubin "$architecture.ptx" -o "$architecture.cubin"
done
cuda -lineinfo -ptx "$src/kernels.cu" -o lineinfo.ptx
cuda -lineinfo -cubin lineinfo.ptx -o lineinfo.cubin
cuda -ptx "$src/kernels.cu" -o optimised.ptx
cuda -cubin optimised.ptx -o optimised.cubin
cuda -g -G "$src/kernels.cu" -o debug
cuda -O2 "$src/kernels.cu" -o optimised
