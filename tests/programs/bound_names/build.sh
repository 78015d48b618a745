g++ -g -shared -fPIC -Wl,-Bsymbolic-functions "$src/library.cpp" -o libtally.so
g++ -g "$src/main.cpp" -L. -ltally -Wl,-rpath,\$ORIGIN -o program
