cuda -lineinfo -I"$src/include" "$src/own_folders.cu" -o own_folders
