cmake_minimum_required(VERSION 3.22)
project(weir VERSION 0.1.0 LANGUAGES C
  DESCRIPTION "Load testing and conformance checks for streaming LLM servers")

option(WEIR_CUDA "Build the CUDA module when nvcc is found" ON)
option(WEIR_TESTS "Build the tests and the benchmarks" OFF)
option(WEIR_WERROR "Treat warnings as errors" OFF)
set(WEIR_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

include(GNUInstallDirs)
include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)
include(cmake/folder.cmake)

# The architecture. A folder sees the headers of the folders that it USES, and no others.
weir_folder(lib/base LINKS PkgConfig::cjson PkgConfig::utf8proc PkgConfig::xxhash Threads::Threads m)
weir_folder(lib/client USES lib/base LINKS PkgConfig::curl PkgConfig::event)
weir_folder(lib/launch USES lib/client)
weir_folder(lib/measure USES lib/client)
weir_folder(lib/tokenizer USES lib/base LINKS PkgConfig::pcre2)
weir_folder(lib/hub USES lib/tokenizer LINKS PkgConfig::curl PkgConfig::crypto)

weir_folder(reports USES lib/measure LINKS PkgConfig::zlib)
weir_folder(conformance USES reports lib/launch LINKS PkgConfig::event_http)
weir_embed(weir_conformance conformance/reproducer/parts.py reproducer_parts.inc)
weir_folder(bench USES reports lib/tokenizer LINKS ${CSV_LIBRARY} PkgConfig::event_http PkgConfig::jpeg)

weir_folder(kernels USES lib/base EXCEPT cuda LINKS ${CMAKE_DL_LIBS})
weir_folder(server/template USES lib/base)
weir_folder(server/grammar USES lib/tokenizer)
weir_folder(server/http USES lib/base LINKS PkgConfig::event_http)
weir_folder(server/engine USES kernels server/grammar)
weir_folder(server/model USES server/engine server/template lib/tokenizer)
weir_folder(server/sim USES server/model)
weir_folder(server/answer USES server/model)
weir_folder(server/request USES server/answer server/http)
weir_folder(server/dialects USES server/request)
weir_folder(server/outlet USES server/dialects)
weir_folder(server/faults USES server/outlet)
weir_folder(server/api USES server/outlet)
weir_folder(server USES server/api server/faults server/sim
  EXCEPT answer api dialects engine faults grammar http model outlet request sim template)

weir_folder(cli USES bench conformance server lib/hub EXCEPT main.c)
add_executable(weir cli/main.c)
target_link_libraries(weir PRIVATE weir_cli)

if(WEIR_CUDA)
  add_subdirectory(kernels/cuda)
endif()

include(cmake/package.cmake)

if(WEIR_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(perf)
endif()
