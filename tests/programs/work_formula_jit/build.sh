with_nvrtc work_formula_jit "$src/formula_jit.cpp" -DDEVICE_OPTION='"-G"'
with_nvrtc work_formula_jit_optimised "$src/formula_jit.cpp" -DDEVICE_OPTION='"--dopt=on"'
