#!/usr/bin/env bash
# Writes concatenated.fatbin. The tools of CUDA 13.5 or later must be on PATH.
set -euo pipefail
output=$(realpath "$(dirname "$0")")/concatenated.fatbin
cd "$(mktemp -d)"
images=()
for chip in 80 90 100a; do
    printf '.version 9.0\n.target sm_%s\n.address_size 64\n.visible .entry k() { ret; }\n' "$chip" > "$chip.ptx"
    ptxas -arch="sm_$chip" "$chip.ptx" -o "$chip.cubin"
    images+=("--image3=kind=ptx,sm=$chip,file=$chip.ptx" "--image3=kind=elf,sm=$chip,file=$chip.cubin")
done
fatbinary --concat --compress-all --ident=k.cu --cmdline=-O3 --create="$output" "${images[@]}"
