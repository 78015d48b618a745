gcc -shared -fPIC -O0 "$src/driver.c" -o libcuda.so.1
gcc -O2 "$src/program.c" -o program
