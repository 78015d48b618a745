g++ -g -w -std=c++17 "$src/conversions.cpp" -o conversions
