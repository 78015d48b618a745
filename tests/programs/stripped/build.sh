# The same program linked in several ways, each beside a stripped copy.
cuda -c -Xcompiler -fPIC "$src/stripped.cu" -o stripped.o
runtime=(-lcudart_static -ldl -lrt -lpthread)

# Like a binding for another language: a row of functions of the runtime's size, each with one of its names.
g++ stripped.o "${runtime[@]}" -o pie
nm -n pie | awk '$3 ~ /^cuda[A-Z]/ {
    print "const char *decoy_" $3 "(void) { __asm__(\".skip 400, 0x90\"); return \"" $3 "\"; }"
}' | gcc -x c -c -fPIC - -o decoys.o

g++ stripped.o decoys.o "${runtime[@]}" -o decoyed
g++ -no-pie -Wl,--gc-sections stripped.o "${runtime[@]}" -o fixed
g++ -shared stripped.o "${runtime[@]}" -o library
g++ -shared decoys.o -o only_decoys
variants=(pie decoyed fixed library)
for linker in lld gold; do
    if command -v "ld.$linker"; then
        g++ -fuse-ld="$linker" stripped.o decoys.o "${runtime[@]}" -o "$linker"
        variants+=("$linker")
    fi
done
for variant in "${variants[@]}"; do
    strip "$variant" -o "$variant.stripped"
done
objcopy --rename-section .eh_frame_hdr=.renamed pie.stripped unrecognisable
