gcc -g -pthread "$src/waits.c" -o waits -ldl
