cuda -G "$src/overflow.cu" -o debug
cuda -O2 "$src/overflow.cu" -o optimised
