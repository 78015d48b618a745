cuda -O3 -lineinfo "$src/stuck.cu" -o stuck
