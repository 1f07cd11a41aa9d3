# The extension module tegula._C: every file under src/, linked with every library in lib/.
set(TEGULA_PACKAGE_DIR ${CMAKE_CURRENT_SOURCE_DIR}/tegula CACHE PATH "Where the module goes")

# The launcher is optimised harder than the rest, and has no use for MLIR's headers.
file(GLOB sources CONFIGURE_DEPENDS src/Launch/*.cpp)
add_library(TegulaLauncher OBJECT ${sources})
target_compile_options(TegulaLauncher PRIVATE "$<$<CONFIG:Release>:-O2;-DNDEBUG>")
target_include_directories(TegulaLauncher SYSTEM PUBLIC ${PYBIND11_HEADERS} ${DLPACK_HEADERS})
target_link_libraries(TegulaLauncher PRIVATE TegulaRuntime Python::Module)
target_precompile_headers(TegulaLauncher PRIVATE src/Launch/Precompiled.h)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
get_directory_property(libraries DIRECTORY ${PROJECT_SOURCE_DIR}/lib BUILDSYSTEM_TARGETS)
Python_add_library(TegulaPython MODULE WITH_SOABI ${sources})
set_target_properties(TegulaPython PROPERTIES OUTPUT_NAME _C
  LIBRARY_OUTPUT_DIRECTORY ${TEGULA_PACKAGE_DIR})
# LLVM needs zstd, which a manylinux system need not have.
target_link_libraries(TegulaPython PRIVATE TegulaLauncher -l:libzstd.a ${libraries})
target_precompile_headers(TegulaPython PRIVATE src/Precompiled.h)
# The module must not lend its LLVM to another in the same process.
target_link_options(TegulaPython PRIVATE LINKER:--exclude-libs,ALL)
