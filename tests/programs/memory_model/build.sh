cuda -O2 -std=c++17 "$src/litmus.cu" -o litmus
cuda -O2 "$src/scan.cu" -o scan
