# Some systems add these by default, and with them a function starts on another line.
g++ -fno-stack-protector -fcf-protection=none -g -w -pthread "$src/host_tour.cpp" -o host_tour
gcc -g "$src/jumps.c" -o jumps
g++ -g -std=c++17 "$src/classes.cpp" -o classes
