cuda -c "$src/error_names.cu"
libcuda_stub error_names.o
cuda error_names.o -Llink-only -lcuda -o api_error_names
