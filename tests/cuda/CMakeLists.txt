# Each test here runs twice: as cuda/NAME_emulated, with the back end's own source compiled for this
# processor over emulator/, and as cuda/NAME_gpu, on the module, which is skipped without a GPU.
add_library(weir_tests_cuda STATIC answers.c pair.c)
weir_expose(weir_tests_cuda tests/cuda)
target_link_libraries(weir_tests_cuda PUBLIC weir_tests_support)

function(weir_cuda_test name device)
  add_executable(cuda_${name}_${device} ${name}_test.c)
  target_link_libraries(cuda_${name}_${device} PRIVATE weir_tests_cuda weir_cuda_${device})
  add_test(NAME cuda/${name}_${device} COMMAND cuda_${name}_${device})
  set_tests_properties(cuda/${name}_${device} PROPERTIES SKIP_RETURN_CODE 77)
  add_dependencies(cuda_${device}_tests cuda_${name}_${device})
endfunction()

set(device_tests product attention sampling model)

add_custom_target(cuda_gpu_tests)
add_library(weir_cuda_gpu OBJECT device_gpu.c)
target_link_libraries(weir_cuda_gpu PRIVATE weir_tests_cuda)
foreach(name IN LISTS device_tests)
  weir_cuda_test(${name} gpu)
endforeach()
if(TARGET weir_cuda)
  add_dependencies(weir_cuda_gpu weir_cuda)
endif()

add_executable(cuda_script_test script_test.c)
target_link_libraries(cuda_script_test PRIVATE weir_tests_support)
add_test(NAME cuda/script COMMAND cuda_script_test)

# The emulator needs a C++ compiler, and switches stacks in x86-64 assembly.
include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64
    OR WEIR_SANITIZE MATCHES "thread|fuzzer")
  return()
endif()
enable_language(CXX)
set(CMAKE_CXX_FLAGS_RELEASE -O2)

file(GLOB backend CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/cuda/*.cu)
file(GLOB emulator CONFIGURE_DEPENDS emulator/*.cpp)
set_source_files_properties(${backend} PROPERTIES LANGUAGE CXX)
add_library(weir_cuda_emulator OBJECT ${backend} ${emulator})
target_include_directories(weir_cuda_emulator BEFORE PRIVATE emulator/include)
target_link_libraries(weir_cuda_emulator PRIVATE weir_kernels)
# By name, since clang-tidy has an older default than g++.
set_target_properties(weir_cuda_emulator PROPERTIES CXX_STANDARD 17 CXX_STANDARD_REQUIRED ON)
# Kernels read memory through vector types, and the fibers know nothing of a shadow stack.
set(options -fno-strict-aliasing -ffp-contract=off -fcf-protection=none
  -Wall -Wextra -Wno-unknown-pragmas -Wno-missing-field-initializers)
if(WEIR_WERROR)
  list(APPEND options -Werror)
endif()
if(WEIR_SANITIZE)
  list(APPEND options -fsanitize=${WEIR_SANITIZE} -fno-sanitize-recover=all -O1 -g1)
endif()
target_compile_options(weir_cuda_emulator PRIVATE ${options})

add_library(weir_cuda_emulated STATIC device_emulated.c)
target_link_libraries(weir_cuda_emulated PRIVATE weir_cuda_emulator weir_tests_cuda)

# The emulator as a module and a driver, which `scripts/gpu-pack --emulated` packs.
add_library(emulated_module MODULE)
target_link_libraries(emulated_module PRIVATE weir_cuda_emulator weir_lib_base)
add_library(emulated_driver MODULE emulator/driver.c)

add_custom_target(cuda_emulated_tests)
foreach(name IN LISTS device_tests ITEMS runtime)
  weir_cuda_test(${name} emulated)
endforeach()
