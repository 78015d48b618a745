gcc -c "$src/undescribed.c"
g++ -std=c++17 -g -w "$src/host_abi.cpp" undescribed.o -o by_gcc
clang++ -std=c++17 -g -fstandalone-debug -w "$src/host_abi.cpp" undescribed.o -o by_clang
