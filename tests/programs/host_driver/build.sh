gcc -shared -fPIC -Wl,-soname,libcuda.so.1 "$src/driver.c" -o libcuda.so.1
gcc "$src/main.c" libcuda.so.1 -Wl,-rpath,\$ORIGIN -o program
