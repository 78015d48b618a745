gcc -pthread "$src/subject.c" -o subject -ldl
gcc -pthread -no-pie "$src/subject.c" -o subject_fixed -ldl
gcc -pthread -static "$src/subject.c" -o subject_static -ldl
gcc -shared -fPIC "$src/plugin.c" -o plugin.so
printf '#!%s/subject once\n' "$PWD" >script
printf '#!/no/such/interpreter\n' >orphan_script
chmod +x script orphan_script
