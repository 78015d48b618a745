"$nvcc" -w -gencode arch=compute_75,code=compute_75 -gencode arch=compute_86,code=compute_86 \
    -gencode arch=compute_100,code=compute_100 "$src/corners.cu" -o api_corners
