# The cores were recorded on an H100 with driver 580, by running these sources with CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1:
#   wild_G, assert_G  kernels.cu built with -G, with the arguments "wild" and "asserts"
#   wild_G_skip       the same as wild_G, with every skip_ flag in CUDA_COREDUMP_GENERATION_FLAGS
#   linger_O3         linger.cu built with -O3 -lineinfo
cp "$src"/*.core.gz .
# This cuts off the threads and the section headers.
gzip -dc wild_G_skip.core.gz >whole.core
head -c 320000 whole.core >truncated.core
python3 "$src/variants.py" "$src"
