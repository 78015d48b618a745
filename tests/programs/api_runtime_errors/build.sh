cuda "$src/runtime_errors.cu" -o api_runtime_errors
