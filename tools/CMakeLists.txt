add_executable(tegula-opt tegula-opt/Main.cpp tegula-opt/AnalysisTests.cpp)
target_link_libraries(tegula-opt PRIVATE MLIROptLib TegulaCompiler)
target_precompile_headers(tegula-opt REUSE_FROM PrecompiledMLIR)

add_executable(tegula-translate tegula-translate/Main.cpp)
target_link_libraries(tegula-translate PRIVATE MLIRTranslateLib TegulaCompiler)
target_precompile_headers(tegula-translate REUSE_FROM PrecompiledLLVM)

add_executable(tutorial-opt EXCLUDE_FROM_ALL ../python/examples/tutorials/08_writing_a_pass.cpp)
target_link_libraries(tutorial-opt PRIVATE MLIROptLib TegulaCompiler)
target_precompile_headers(tutorial-opt REUSE_FROM PrecompiledMLIR)
