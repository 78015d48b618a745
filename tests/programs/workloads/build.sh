cuda -O3 -lineinfo "$src/workloads.cu" -o workloads
