cmake_minimum_required(VERSION 3.18)
set(CMAKE_CUDA_ARCHITECTURES 90)
set(CMAKE_CUDA_SEPARABLE_COMPILATION ON)
project(app LANGUAGES CXX CUDA)

add_compile_options($<$<CONFIG:Debug>:-G>)
add_library(clamp STATIC clamp.cu)
add_executable(app main.cu)
target_link_libraries(app PRIVATE clamp)
