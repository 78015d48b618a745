cuda -g -G -rdc=true "$src/nested.cu" -o nested
