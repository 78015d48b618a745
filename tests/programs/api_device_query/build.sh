cuda "$src/device_query.cu" -o api_device_query
