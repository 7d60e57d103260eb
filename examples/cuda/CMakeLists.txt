# An ordinary project, which docs/nvcc.md builds and tests with no GPU.
cmake_minimum_required(VERSION 3.24)
project(overrun CUDA)

add_executable(overrun overrun.cu)
set_target_properties(overrun PROPERTIES CUDA_ARCHITECTURES native)

enable_testing()
add_test(NAME overrun COMMAND overrun)
