# The CUDA module, built where there is an nvcc that works with this machine's C++ compiler.
if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  find_program(WEIR_NVCC nvcc PATHS /usr/local/cuda/bin)
  if(NOT WEIR_NVCC)
    return()
  endif()
  set(ENV{CUDACXX} ${WEIR_NVCC})
endif()

# Machine code for Ampere and Hopper, and PTX that the driver compiles for newer cards.
if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90a-real 90-virtual)
elseif(NOT CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES $ENV{CUDAARCHS})
endif()
# The check runs in a process of its own, which learns the architectures from the environment.
set(ENV{CUDAARCHS} "${CMAKE_CUDA_ARCHITECTURES}")
include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  message(WARNING "Weir is built without its CUDA module: $ENV{CUDACXX} cannot compile for "
    "${CMAKE_CUDA_ARCHITECTURES} here. It needs CUDA 12.3 or newer, and a g++ that this CUDA "
    "supports.")
  return()
endif()
enable_language(CUDA)
find_package(CUDAToolkit 12.3 QUIET)
if(NOT TARGET CUDA::cublasLt)
  message(WARNING "Weir is built without its CUDA module, which needs CUDA 12.3 or newer and "
    "cuBLASLt.")
  return()
endif()

# Assertions stay on, as in the C code.
set(CMAKE_CUDA_FLAGS_RELEASE -O2)

# cuBLASLt is often not on the loader's own path.
cmake_path(GET CUDA_cublasLt_LIBRARY PARENT_PATH library_path)
list(APPEND library_path /usr/local/cuda/lib64)
list(REMOVE_DUPLICATES library_path)

file(GLOB sources CONFIGURE_DEPENDS *.cu)
add_library(weir_cuda MODULE ${sources})
set_target_properties(weir_cuda PROPERTIES
  OUTPUT_NAME weir-cuda
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  CUDA_STANDARD 17
  CUDA_STANDARD_REQUIRED ON
  CUDA_RUNTIME_LIBRARY Static
  CUDA_VISIBILITY_PRESET hidden
  BUILD_WITH_INSTALL_RPATH ON
  INSTALL_RPATH "${library_path}")
weir_expose(weir_cuda kernels)
target_link_libraries(weir_cuda PRIVATE weir_lib_base CUDA::cublasLt)
target_link_options(weir_cuda PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)

# Only an explicit fmaf fuses a multiply and an add, so that two kernels which share a function
# also share its bits.
target_compile_options(weir_cuda PRIVATE --fmad=false -Xptxas=--warn-on-spills
  -Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers)

# Programs look for the module beside them and in ../lib/weir. These serve perf/ and tests/FOLDER/.
if(WEIR_TESTS)
  foreach(folder lib/weir tests/lib/weir)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
    file(RELATIVE_PATH module ${PROJECT_BINARY_DIR}/${folder} ${PROJECT_BINARY_DIR}/libweir-cuda.so)
    file(CREATE_LINK ${module} ${PROJECT_BINARY_DIR}/${folder}/libweir-cuda.so SYMBOLIC)
  endforeach()
endif()

install(TARGETS weir_cuda LIBRARY DESTINATION lib/weir COMPONENT cuda)
