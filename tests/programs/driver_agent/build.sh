g++ -shared -fPIC "$src/agent.cpp" -o libcudadebugger.so.1
g++ -fsanitize=address -rdynamic "$src/main.cpp" -o program
