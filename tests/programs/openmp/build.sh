gcc -g -O1 -fopenmp -foffload=nvptx-none -foffload-options=nvptx-none=-misa=sm_80 -fcf-protection=none \
    -fno-stack-protector -no-pie "$src/openmp.c" -o openmp
