g++ -g "$src/hiding.cpp" -o hiding
