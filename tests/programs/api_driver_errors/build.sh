g++ -w -c "$src/driver_errors.cpp"
libcuda_stub driver_errors.o
g++ driver_errors.o -Llink-only -lcuda -o api_driver_errors
