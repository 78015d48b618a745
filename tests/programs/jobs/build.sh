cuda -O2 -g -lineinfo "$src/empty.cu" -o empty
