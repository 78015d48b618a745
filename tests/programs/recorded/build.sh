# A driver that runs nothing, and writes a stored core when it is told to fault.
# last_store.core.gz was recorded on an H100 with driver 580, from ../faults/last_store.cu built with -O2 -lineinfo.
library() { "$1" -O2 -shared -fPIC -Wl,-soname,"$3" "$src/$2" "${@:4}" -o "$3"; }
# The old kind of run path comes before LD_LIBRARY_PATH, where a real driver may be.
here=-Wl,--disable-new-dtags,-rpath,\$ORIGIN
library gcc agent.c libcudadebugger.so.1
library gcc driver.c libcuda.so.1 -U_FORTIFY_SOURCE -O0 -ldl -pthread $here
library g++ c10.cpp libc10.so -O0
library g++ c10_cuda.cpp libc10_cuda.so -O0 libc10.so $here
gcc -O0 -c "$src/runtime.c"
g++ -g -O1 -fno-optimize-sibling-calls -pthread "$src/program.cpp" runtime.o libcuda.so.1 libc10_cuda.so $here -o program
library gcc cupti.c libcupti.so
# The same driver with a debugger interface, whose GPU is idle or has a warp that has faulted.
for gpu in idle faulted; do
    mkdir -p $gpu
    gcc -shared -fPIC -Wl,-soname,libcuda.so.1 "$src"/{driver,debugger}.c -DGPU_$gpu -ldl -pthread $here -o $gpu/libcuda.so.1
    gcc -g -pthread "$src/joining.c" runtime.o $gpu/libcuda.so.1 libcupti.so $here -o $gpu/joining
    cp libcudadebugger.so.1 libcupti.so $gpu
done
# The same again, with memory, modules and graphs to lend.
mkdir -p lending
gcc -shared -fPIC -Wl,-soname,libcuda.so.1 "$src"/{driver,debugger,lending}.c -ldl -pthread $here -o lending/libcuda.so.1
gcc -g "$src/handover.c" lending/libcuda.so.1 $here -o lending/handover
cp libcudadebugger.so.1 "$src/handover.ptx" lending
for core in "$src"/*.core.gz; do gzip -dc "$core" >"$(basename "$core" .gz)"; done
