cuda -g -lineinfo -Xcompiler -fsanitize=address -c "$src/sanitized.cu" -o sanitized.o
runtime=(-lcudart_static -ldl -lrt -lpthread)
g++ -fsanitize=address sanitized.o "${runtime[@]}" -o sanitized
g++ -fsanitize=address -static-libasan -s sanitized.o "${runtime[@]}" -o linked_in
