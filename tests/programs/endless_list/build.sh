g++ -g "$src/endless_list.cpp" -o endless_list
