cuda -g -lineinfo -c "$src/unchecked.cu" -o unchecked.o
g++ unchecked.o -lcudart_static -ldl -lrt -lpthread -o unchecked
g++ -static unchecked.o -lcudart_static -ldl -lrt -lpthread -o static

# It has the driver's name and one of its functions.
echo 'int cuInit(void) { return 0; }' | gcc -x c -shared -fPIC - -o libcuda.so.1
