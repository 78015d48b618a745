cuda -g -G "$src/assignments.cu" -o assignments
gcc -g -O2 "$src/shared.c" -o shared
