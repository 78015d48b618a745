# Each program is built from a copy of the source, to which something happens afterwards.
for name in edited touched ptx_alone; do cp "$src/stale.cu" "$name.cu"; done
for name in edited touched; do cuda -g -G "$name.cu" -o "$name"; done
cuda_for compute_90 -lineinfo ptx_alone.cu -o ptx_alone
sed -i '1i // a new comment\nint innocent = 0;' edited.cu
touch -d '+50 years' touched.cu ptx_alone.cu
