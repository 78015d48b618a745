cuda -g -G "$src/scopes.cu" -o scopes
cuda -g -G -dopt=on "$src/scopes.cu" -o scopes_optimised
