cuda -O3 -g -lineinfo -shared -Xcompiler -fPIC "$src/work.cu" -o libwork.so
