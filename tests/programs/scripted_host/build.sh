g++ -g -std=c++17 "$src/scripted_host.cpp" -o scripted_host
g++ -g -pthread "$src/blocks.cpp" -o blocks
cp scripted_host with_script
cp "$src/shipped.py" with_script-gdb.py
