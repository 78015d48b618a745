# The cores were recorded on an H100 with driver 580, by running the programs of their names with
# CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1. In PyTorch's modules, all is zeroed but the symbols and the faulting kernel.
cuda -O3 -g -lineinfo "$src/inlined.cu" -o inlined
cuda -O3 -g -lineinfo "$src/graph.cu" -o graph
cuda -g -G "$src/asserts.cu" -o asserts
cuda -g -G "$src/polling.cu" -o polling
cuda -O3 -g -lineinfo "$src/last_store.cu" -o last_store
