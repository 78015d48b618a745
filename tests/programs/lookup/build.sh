cuda -g -G -w "$src/lookup.cu" -o device
g++ -g -w -std=c++17 -x c++ "$src/lookup.cu" -o host
