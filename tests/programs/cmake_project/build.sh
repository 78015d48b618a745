cmake -S "$src" -B build -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CUDA_COMPILER="$nvcc"
cmake --build build
