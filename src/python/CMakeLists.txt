# The importable package is put together in build/<preset>/python/.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
             OPTIONAL_COMPONENTS Development.Embed)
set(package_root ${PROJECT_BINARY_DIR}/python)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(keel_binding OBJECT ${sources})
target_compile_options(keel_binding PRIVATE -fno-plt ${KEEL_FUZZ_FLAGS})
target_link_libraries(keel_binding PUBLIC keel_core Python::Module)

file(GLOB_RECURSE python_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} keel/*.py
     keel/py.typed)
foreach(source IN LISTS python_sources)
    configure_file(${source} ${package_root}/${source} COPYONLY)
endforeach()

# Keel's symbols stay inside, so calls to them are direct and cannot meet another copy of Keel.
add_library(keel_python MODULE)
target_link_libraries(keel_python PRIVATE keel_binding)
target_link_options(keel_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(keel_python PROPERTIES PREFIX "" OUTPUT_NAME _keel SUFFIX .${Python_SOABI}.so
                      LIBRARY_OUTPUT_DIRECTORY ${package_root}/keel)

# An ordinary interpreter cannot load a sanitized module.
if(NOT CMAKE_C_FLAGS MATCHES -fsanitize)
    add_custom_command(OUTPUT ${package_root}/keel/_keel.pyi
                       COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${package_root}
                               ${Python_EXECUTABLE} -B -P ${CMAKE_CURRENT_SOURCE_DIR}/write_stubs.py
                       DEPENDS keel_python write_stubs.py keel/_keel.pyi keel/_table.py)
    add_custom_target(keel_stubs ALL DEPENDS ${package_root}/keel/_keel.pyi)
endif()

if(SKBUILD)
    install(DIRECTORY ${package_root}/keel DESTINATION . PATTERN *.so EXCLUDE)
    install(TARGETS keel_python LIBRARY DESTINATION keel)
    install(TARGETS keel RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
endif()

if(KEEL_TESTS)
    set(harness_directory ${PROJECT_SOURCE_DIR}/fuzz/binding)
    add_executable(fuzz_binding ${harness_directory}/fuzz_binding.c)
    target_compile_definitions(fuzz_binding PRIVATE KEEL_PYTHON="${Python_EXECUTABLE}"
                               KEEL_PACKAGE_ROOT="${package_root}"
                               KEEL_HARNESS_DIR="${harness_directory}")
    target_link_libraries(fuzz_binding PRIVATE keel_binding keel_fuzz_engine keel_fuzz
                          Python::Python)
    add_dependencies(harnesses fuzz_binding)
endif()
