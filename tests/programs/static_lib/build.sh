cuda -g -G -c "$src/coverage.cu" -o coverage.o
ar rcs libcoverage.a coverage.o
g++ -g "$src/main.cpp" libcoverage.a -lcudart_static -ldl -lrt -pthread -o static_lib
