cuda -rdc=true -g -G "$src"/*.cu -o work_orbits
cuda -rdc=true "$src"/*.cu -o work_orbits_optimised
