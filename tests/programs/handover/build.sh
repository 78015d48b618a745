cuda -g -G "$src/large.cu" -o large
cuda -g -lineinfo "$src/saved.cu" -o saved
cuda -g -lineinfo "$src/graphs.cu" -o graphs
