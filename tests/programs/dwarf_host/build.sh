build() { "${@:2}" -ffunction-sections -Wl,--gc-sections "$src/main.cpp" "$src/other.cpp" -o "$1"; }

build gcc5 g++ -gdwarf-5
build gcc2 g++ -gdwarf-2 -gstrict-dwarf
build type_units g++ -gdwarf-4 -fdebug-types-section -gz
build split g++ -g -gsplit-dwarf
build optimised g++ -g -O2
build debug_frame g++ -g -fno-asynchronous-unwind-tables -fno-exceptions
objcopy --only-keep-debug gcc5 linked.debug
objcopy --strip-all --add-gnu-debuglink=linked.debug gcc5 linked
objcopy --strip-debug gcc5 symbols_only
