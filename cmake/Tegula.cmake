# The options that every Tegula target links, and the helpers that define targets.
add_library(TegulaOptions INTERFACE)
target_link_libraries(TegulaOptions INTERFACE upstream)
target_include_directories(TegulaOptions INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_include_directories(TegulaOptions SYSTEM INTERFACE ${PROJECT_BINARY_DIR}/include)
# Executables get -fPIC too, so that they can share the libraries' precompiled headers.
target_compile_options(TegulaOptions INTERFACE -Wall -Wextra -Wno-unused-parameter
  -Wno-missing-field-initializers -Wno-sign-compare -fPIC -ffunction-sections -fdata-sections
  "$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized;-Wno-dangling-reference>")
target_link_options(TegulaOptions INTERFACE -B${LLVM_TOOLS_BINARY_DIR}
  LINKER:--gc-sections,--as-needed,--icf=all)
# The wheel must load on systems whose C++ library is older than the compiler's.
target_link_options(TegulaOptions INTERFACE "$<$<CXX_COMPILER_ID:GNU>:-static-libstdc++;-static-libgcc>")

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env
    CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${CCACHE})
endif()

# One precompiled header for all code that uses MLIR, and one for code that uses LLVM's IR too.
foreach(kind MLIR LLVM)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled${kind}.cpp CONTENT "")
  add_library(Precompiled${kind} OBJECT ${PROJECT_BINARY_DIR}/Precompiled${kind}.cpp)
  target_link_libraries(Precompiled${kind} PRIVATE TegulaOptions)
  target_precompile_headers(Precompiled${kind} PRIVATE
    ${PROJECT_SOURCE_DIR}/cmake/Precompiled${kind}.h)
endforeach()

# tegula_library(<name> <directory>... [PCH MLIR|LLVM] [HOT] [LINK <library>...])
# A static library of every source under the directories. HOT marks run-time inner loops.
function(tegula_library name)
  cmake_parse_arguments(ARG "HOT" "PCH" "LINK" ${ARGN})
  list(TRANSFORM ARG_UNPARSED_ARGUMENTS APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARG_LINK} TegulaOptions)
  add_dependencies(${name} TegulaGenerated)
  if(ARG_PCH)
    target_precompile_headers(${name} REUSE_FROM Precompiled${ARG_PCH})
  endif()
  if(ARG_HOT)
    target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-O3>)
  endif()
endfunction()
