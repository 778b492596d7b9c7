# perf/NAME.c is a benchmark program, built as perf/NAME in the build folder.
file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(perf_${name} ${source})
  set_target_properties(perf_${name} PROPERTIES OUTPUT_NAME ${name})
  target_link_libraries(perf_${name} PRIVATE weir_cli)
endforeach()
weir_require(ssl libssl)
target_link_libraries(perf_paced_source PRIVATE PkgConfig::ssl)

# The tracer behind `gpu_server.py --profile`, where the CUDA toolkit has CUPTI.
find_package(CUDAToolkit 13 QUIET)
if(TARGET CUDA::cupti)
  add_library(kernel_trace MODULE trace/kernel_trace.c)
  target_link_libraries(kernel_trace PRIVATE CUDA::cupti)
endif()
