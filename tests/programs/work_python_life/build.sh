python=$(python3 -c 'import sys; print(sys.executable)')
if ! "$python" -c 'import cuda.bindings' 2> /dev/null; then
    "$python" -m venv environment
    python=$PWD/environment/bin/python
    "$python" -m pip install --quiet cuda-bindings==13.0.3
fi

# launcher NAME NVRTC_OPTION
launcher() {
    printf '#!/bin/bash\nLD_LIBRARY_PATH=%q exec %q %q %q\n' \
        "$toolkit/lib:$toolkit/lib64${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" "$python" "$src/life.py" "$2" > "$1"
    chmod +x "$1"
}
launcher work_python_life -G
launcher work_python_life_optimised --dopt=on
