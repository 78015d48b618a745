# Builds NAME with -G and NAME_optimised from every .cu file of the folder. A file `flags` may add to nvcc's.
# Without machine code they compile faster, and a GPU's driver compiles the PTX.
flags=()
if [[ -f $src/flags ]]; then read -ra flags < "$src/flags"; fi
cuda_for compute_90 -g -G "${flags[@]}" "$src"/*.cu -o "${src##*/}"
cuda_for compute_90 "${flags[@]}" "$src"/*.cu -o "${src##*/}_optimised"
