find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

function(weir_require name module)
  pkg_check_modules(${name} QUIET IMPORTED_TARGET GLOBAL ${module})
  if(NOT ${name}_FOUND)
    message(FATAL_ERROR "${module} is missing. On Debian or Ubuntu, scripts/setup installs it.")
  endif()
endfunction()

weir_require(cjson libcjson)
weir_require(crypto libcrypto)
weir_require(curl libcurl>=7.80)
weir_require(event libevent_core>=2.1)
weir_require(event_http libevent_extra>=2.1)
weir_require(pcre2 libpcre2-8)
weir_require(utf8proc libutf8proc)
weir_require(xxhash libxxhash>=0.8)
weir_require(zlib zlib)
# libevent_extra needs libevent_core.
target_link_libraries(PkgConfig::event_http INTERFACE PkgConfig::event)

find_library(CSV_LIBRARY csv REQUIRED)
find_path(UTHASH_INCLUDE_DIR uthash.h REQUIRED)
