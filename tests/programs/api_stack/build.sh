cuda -shared -Xcompiler -fPIC "$src/extension.cu" -o libextension.so
strip libextension.so -o libextension_stripped.so
