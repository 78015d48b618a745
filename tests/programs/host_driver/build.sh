# variant FOLDER FLAGS...
# The old kind of run path comes before LD_LIBRARY_PATH, where a real driver may be.
variant() {
    mkdir -p "$1"
    gcc -shared -fPIC -pthread -Wl,-soname,libcuda.so.1 "$src/driver.c" "${@:2}" -o "$1/libcuda.so.1"
    gcc -g -fPIC "$src/main.c" "$1/libcuda.so.1" -Wl,--disable-new-dtags,-rpath,\$ORIGIN -o "$1/program"
}
variant .
variant descriptor -DDESCRIPTOR
variant pascal '-DCHIP="sm_60"'
variant old -DOLD
