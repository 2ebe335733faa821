find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(keel_dependencies REQUIRED IMPORTED_TARGET GLOBAL
                  openblas libzip zlib libdeflate yajl)
set(system_libraries protobuf-nanopb m)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    list(PREPEND system_libraries mvec)
endif()

# The library, compiled once. Unlike the installed libraries, this archive lets tests reach
# internal functions.
file(GLOB sources CONFIGURE_DEPENDS core/*.c registry/*.c autograd/*.c ops/*.c convert/*.c
     checkpoint/*.c script/*.c)
add_library(keel_core STATIC ${sources})
target_include_directories(keel_core PUBLIC include PRIVATE .)
# None of these changes a result. They let loops vectorise, with the same bits on every processor.
target_compile_options(keel_core PRIVATE -fopenmp-simd -fno-math-errno -fno-trapping-math
                       $<$<C_COMPILER_ID:Clang>:-Wno-pass-failed> ${KEEL_FUZZ_FLAGS})
# Lets the library inline its own public functions.
target_compile_options(keel_core PRIVATE -fno-semantic-interposition -fno-plt)
target_link_libraries(keel_core PRIVATE PkgConfig::keel_dependencies Threads::Threads
                      ${system_libraries})

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    # Clang takes the convention for passing vectors from the command line, not from an attribute.
    set_property(SOURCE ops/vector_math_avx2.c APPEND PROPERTY COMPILE_OPTIONS -mavx2 -mfma)
    set_property(SOURCE ops/vector_math_avx512.c APPEND PROPERTY COMPILE_OPTIONS -mavx512f)
endif()
if(KEEL_FUZZ_FLAGS)
    # Tracing comparisons is slow, and helps only where they are with bytes of the input.
    list(FILTER sources EXCLUDE REGEX "/(checkpoint/[^/]*|convert/(buffer|dlpack).c)$")
    set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize-coverage=trace-cmp)
endif()

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(keel ${cli_sources})
target_link_libraries(keel PRIVATE keel_core PkgConfig::keel_dependencies)

if(KEEL_INSTALL)
    add_subdirectory(package)
endif()
