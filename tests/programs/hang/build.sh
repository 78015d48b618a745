cuda -O3 -lineinfo "$src/stuck.cu" -o stuck
cuda -G "$src/paths.cu" -o paths
