cuda -g -G "$src/launches.cu" -o launches
cuda -O3 "$src/launches.cu" -o launches_bare
