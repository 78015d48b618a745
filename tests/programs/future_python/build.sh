gcc "$src/future_python.c" -o future_python
