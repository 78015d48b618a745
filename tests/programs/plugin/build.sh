cuda -g -G -shared -Xcompiler -fPIC "$src/plugin.cu" -o libplugin.so
gcc -g "$src/loader.c" -ldl -o loader
