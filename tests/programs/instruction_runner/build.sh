g++ -std=c++17 -O1 -c "$src/main.cpp"
libcuda_stub main.o
g++ main.o -Llink-only -lcuda -o instruction_runner
