# PTX alone saves the time that ptxas takes. Without -G, nvcc optimises device code fully.
ptx_only() { "$nvcc" -gencode arch=compute_90,code=compute_90 -w -I"$toolkit/include" "$@"; }

for file in "$src"/*.cu; do
    name=$(basename "$file" .cu)
    ptx_only -g -G -c "$file" -o "${name}_debug.o"
    ptx_only -g -lineinfo -c "$file" -o "${name}_optimised.o"
done
for object in *.o; do
    g++ "$object" -lcudart_static -ldl -lpthread -lrt -o "${object%.o}"
    rm "$object"
done
