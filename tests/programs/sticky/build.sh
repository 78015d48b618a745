cuda -O3 -g -lineinfo "$src/sticky.cu" -o sticky
cuda -g -G "$src/sticky.cu" -o sticky_G
