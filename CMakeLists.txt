cmake_minimum_required(VERSION 3.25)
project(keel VERSION 0.1.0 LANGUAGES C)

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(dependencies REQUIRED IMPORTED_TARGET openblas libzip zlib yajl)

file(GLOB sources CONFIGURE_DEPENDS src/core/*.c src/registry/*.c src/autograd/*.c src/ops/*.c
     src/convert/*.c src/checkpoint/*.c src/script/*.c)
add_library(keel STATIC ${sources})
target_include_directories(keel PUBLIC src/include PRIVATE src)
target_compile_definitions(keel PRIVATE _GNU_SOURCE)
# None of these changes a result. They let loops vectorise, with the same bits on every processor.
target_compile_options(keel PRIVATE -fopenmp-simd -ffp-contract=off -fno-math-errno
                       -fno-trapping-math $<$<C_COMPILER_ID:Clang>:-Wno-pass-failed>)
target_link_libraries(keel PRIVATE PkgConfig::dependencies Threads::Threads m)
