gcc -O2 -shared -fPIC "$src/call_back.c" -o libcall_back.so
flags=(-O2 -fno-ipa-cp -fno-ipa-vrp -fno-ipa-ra -fno-ipa-icf -L. -lcall_back "-Wl,-rpath,\$ORIGIN")
gcc "$src/calls.c" "${flags[@]}" -g -o calls
gcc "$src/calls.c" "${flags[@]}" -gdwarf-4 -o calls_dwarf4
# With these passes, GCC forgets what the removed pointers lead to.
flags+=(-fno-tree-dse -fno-tree-fre)
g++ "$src/removed.cpp" "${flags[@]}" -g -o removed
g++ "$src/removed.cpp" "${flags[@]}" -gdwarf-4 -o removed_dwarf4
if command -v clang++ > /dev/null; then
    clang++ -O2 -g "$src/removed.cpp" -o removed_clang
    clang++ -O2 -g -x c "$src/arguments.c" -o arguments_clang
fi
gcc -O2 -mavx -g "$src/vectors.c" -o vectors
gcc -g "$src/x87.c" -o x87

# split NAME FLAGS...
split() { g++ -gsplit-dwarf "${@:2}" -c "$src/points.cpp" -o "$1.o" && g++ "$1.o" -o "$1"; }
split packed -gdwarf-4 -fdebug-types-section
dwp -e packed
split type_units -g -fdebug-types-section
split moved -g -fdebug-prefix-map="$PWD=/nowhere"
split lost -g
rm packed.dwo lost.dwo

# A stripped program, and its debug file where a debuginfod server would have it.
g++ -g -Wl,--build-id=0x0123456789abcdef "$src/points.cpp" -o stripped
mkdir -p server/buildid/0123456789abcdef
objcopy --only-keep-debug stripped server/buildid/0123456789abcdef/debuginfo
strip stripped
