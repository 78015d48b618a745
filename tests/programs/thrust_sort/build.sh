"$nvcc" -gencode arch=compute_90,code=compute_90 -w -I"$toolkit/include" -L"$toolkit/lib" -g -G "$src/thrust_sort.cu" -o thrust_sort
