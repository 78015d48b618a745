cuda -O3 -g -lineinfo "$src/inlined.cu" -o inlined
cuda -O3 -g -lineinfo "$src/graph.cu" -o graph
cuda -g -G "$src/asserts.cu" -o asserts
cuda -g -G "$src/polling.cu" -o polling
