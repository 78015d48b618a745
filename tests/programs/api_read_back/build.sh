cuda "$src/read_back.cu" -o api_read_back
