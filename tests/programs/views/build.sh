cuda -g -G -std=c++20 "$src/views.cu" -o views
