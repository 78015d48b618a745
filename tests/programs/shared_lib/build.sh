cuda -g -G -shared -Xcompiler -fPIC "$src/boxes.cu" -o libboxes.so
cuda -g -shared -Xcompiler -fPIC "$src/boxes.cu" -o libboxes_optimised.so
cuda_for sm_120 -g -G -shared -Xcompiler -fPIC "$src/boxes.cu" -o libboxes_sm120.so
for variant in "" _optimised _sm120; do
    g++ -g "$src/main.cpp" -L. "-lboxes$variant" -Wl,-rpath,\$ORIGIN -o "shared_lib$variant"
done
