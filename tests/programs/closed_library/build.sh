# Empty libraries stand in for NVIDIA's, which are known by their names.
for name in libcublas.so.13 libcublasLt.so.13; do gcc -shared -x c /dev/null -o "$name"; done
echo 'int main(void) { return 0; }' |
    gcc -x c - -Wl,--no-as-needed -L. -l:libcublas.so.13 -l:libcublasLt.so.13 -Wl,-rpath,"\$ORIGIN" -o closed_library
