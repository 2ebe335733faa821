cmake_minimum_required(VERSION 3.25)
project(keel VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Tensors, gradients and checkpoints with PaddlePaddle's semantics")

option(KEEL_TESTS "Build the tests, benchmarks and fuzz harnesses (needs cmocka)" OFF)
option(KEEL_PYTHON "Build the Python module" OFF)
option(KEEL_INSTALL "Build the libraries that are installed, and the package" ON)
set(KEEL_FUZZ_ENGINE "" CACHE STRING "What harnesses link; if empty, the replay driver")
set(KEEL_FUZZ_FLAGS "" CACHE STRING "Compiler flags that give the fuzzing engine its feedback")
set(KEEL_OWN_OPS "" CACHE STRING "An embedder's sources, to be fuzzed as fuzz_own_ops")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral
                    -Wno-missing-field-initializers -ffp-contract=off)
if(CMAKE_BUILD_TYPE MATCHES "Rel")
    include(CheckPIESupported)
    check_pie_supported()
    add_compile_options(-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -fstack-protector-strong
                        -fstack-clash-protection
                        $<$<STREQUAL:${CMAKE_SYSTEM_PROCESSOR},x86_64>:-fcf-protection>)
    add_link_options(LINKER:-z,relro,-z,now,-z,noexecstack)
endif()

add_subdirectory(src)
if(KEEL_TESTS)
    enable_testing()
    add_subdirectory(fuzz)
    add_subdirectory(tests)
endif()
if(KEEL_PYTHON)
    add_subdirectory(src/python)
endif()
