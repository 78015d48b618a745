cuda -g -G -c -Xcompiler -fPIC "$src/callers.cu" -o callers.o
cuda callers.o -o callers
cuda -shared callers.o -o libcallers.so
