cuda -g -G "$src/large.cu" -o large
