g++ -g -w -pthread "$src/host_tour.cpp" -o host_tour
