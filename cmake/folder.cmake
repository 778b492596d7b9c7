# Lets a target, and whatever links it, include "FOLDER/name.h". The source root is never on the
# include path: each folder is seen through a link of its own, so that including a header against
# the arrows fails to compile.
function(weir_expose target folder)
  set(view ${PROJECT_BINARY_DIR}/views/${target})
  cmake_path(GET folder PARENT_PATH parent)
  file(MAKE_DIRECTORY ${view}/${parent})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${view}/${folder} SYMBOLIC)
  target_include_directories(${target} PUBLIC ${view})
endfunction()

# weir_folder(FOLDER [USES folder...] [LINKS library...] [EXCEPT name...])
# Builds every C file under FOLDER into a static library: lib/base becomes weir_lib_base.
function(weir_folder folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;LINKS;EXCEPT")
  string(REPLACE / _ target weir_${folder})
  set(root ${PROJECT_SOURCE_DIR}/${folder})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${root} ${root}/*.c)
  foreach(name IN LISTS arg_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "^${name}(/|$)")
  endforeach()
  list(TRANSFORM sources PREPEND ${root}/)
  add_library(${target} STATIC ${sources})
  weir_expose(${target} ${folder})
  list(TRANSFORM arg_USES REPLACE / _)
  list(TRANSFORM arg_USES PREPEND weir_)
  target_link_libraries(${target} PUBLIC ${arg_USES} ${arg_LINKS})
endfunction()

# Lets a target include NAME, which lists the bytes of FILE, each with a comma after it.
function(weir_embed target file name)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} digits HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes ${digits})
  file(CONFIGURE OUTPUT embedded/${name} CONTENT "${bytes}\n")
  target_include_directories(${target} PRIVATE ${PROJECT_BINARY_DIR}/embedded)
endfunction()
