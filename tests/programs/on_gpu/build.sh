cuda -g -G "$src/values.cu" -o values
cuda -g -G -maxrregcount=24 "$src/values.cu" -o values_spilled
cuda -g -G "$src/work.cu" -o work
cuda -O3 -g -lineinfo "$src/work.cu" -o work_optimised
with_nvrtc loaders "$src/loaders.cpp"
cuda -G -maxrregcount=24 -cubin "$src/values.cu" -o values_spilled.cubin
cuda -G -cubin "$src/guarded.ptx" -o guarded.cubin
