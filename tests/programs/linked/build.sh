# objects NAME CODE FLAG FILE...: compiles each file for a device link, to FILE.NAME.o.
objects() {
    for file in "${@:4}"; do
        "$nvcc" -gencode "arch=compute_90,code=$2" "$3" -g -dc "$src/$file.cu" -o "$file.$1.o"
    done
}

objects lto lto_90 -lineinfo apply weigh weights
objects bare lto_90 -O2 apply weigh weights
objects debug sm_90 -G weigh weights
cuda -dlto -lineinfo ./*.lto.o -o lto
cuda -dlto -lineinfo apply.lto.o weigh.debug.o weights.debug.o -o partly_lto
cuda -dlto ./*.bare.o -o lto_without_lines

cuda -G -rdc=true -cubin "$src/apply.cu" -o apply.cubin
cuda -G -dlink -cubin weights.debug.o apply.cubin weigh.debug.o -o linked.cubin
