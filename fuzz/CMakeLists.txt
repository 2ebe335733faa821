file(GLOB harnesses CONFIGURE_DEPENDS fuzz_*.c)
file(GLOB support CONFIGURE_DEPENDS *.c generator/*.c oracles/*.c)
list(FILTER support EXCLUDE REGEX "/fuzz_[^/]*$")

# Mutators and oracles give the engine no feedback: only paths through Keel make an input new.
add_library(keel_fuzz STATIC ${support})
target_include_directories(keel_fuzz PUBLIC . ../src)
target_link_libraries(keel_fuzz PUBLIC keel_core PkgConfig::keel_dependencies m)

# Whatever calls LLVMFuzzerTestOneInput.
add_library(keel_replay STATIC driver/replay.c)
add_library(keel_fuzz_engine INTERFACE)
if(KEEL_FUZZ_ENGINE)
    target_compile_options(keel_fuzz_engine INTERFACE ${KEEL_FUZZ_FLAGS})
    target_link_libraries(keel_fuzz_engine INTERFACE ${KEEL_FUZZ_ENGINE})
else()
    target_link_libraries(keel_fuzz_engine INTERFACE keel_replay)
endif()

add_custom_target(harnesses)
foreach(source IN LISTS harnesses)
    cmake_path(GET source STEM name)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE keel_fuzz_engine keel_fuzz)
    add_dependencies(harnesses ${name})
endforeach()

if(KEEL_OWN_OPS)
    add_executable(fuzz_own_ops fuzz_ops.c ${KEEL_OWN_OPS})
    target_link_libraries(fuzz_own_ops PRIVATE keel_fuzz_engine keel_fuzz)
endif()

add_executable(fuzz_canary canary/canary.c)
target_link_libraries(fuzz_canary PRIVATE keel_fuzz_engine)

# A tool without a main function gets the replay driver's.
file(GLOB tools CONFIGURE_DEPENDS tools/*.c)
foreach(source IN LISTS tools)
    cmake_path(GET source STEM name)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE keel_replay keel_fuzz)
endforeach()
