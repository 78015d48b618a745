# The cache is filled as a run without simtdbg fills it.
python=$(python3 -c 'import sys; print(sys.executable)')
printf '#!/bin/bash\nLD_LIBRARY_PATH=%q exec %q %q "$@"\n' "$toolkit/lib:$toolkit/lib64" "$python" "$src/cached.py" > cached
chmod +x cached
CUPY_CACHE_DIR=warm ./cached compile
