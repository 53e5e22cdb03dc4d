# An ordinary CUDA project: nothing in it knows of the simulator.
cmake_minimum_required(VERSION 3.18)
project(example LANGUAGES CXX CUDA)
set(CMAKE_CUDA_STANDARD 17)
enable_testing()

add_library(reverse STATIC reverse.cu mirror.cu)
set_target_properties(reverse PROPERTIES CUDA_SEPARABLE_COMPILATION ON)

add_executable(test_reverse test_reverse.cu)
set_target_properties(test_reverse PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
target_link_libraries(test_reverse PRIVATE reverse)
add_test(NAME reverse COMMAND test_reverse)
add_test(NAME racing_reverse COMMAND test_reverse racing)

foreach(library thrust cub)
  add_executable(test_${library} test_${library}.cu)
  add_test(NAME ${library} COMMAND test_${library})
endforeach()
