# A project that knows Keel only as an installed package. ci/package builds it.
cmake_minimum_required(VERSION 3.25)
project(consumer C)
find_package(keel 0.1 REQUIRED)
add_compile_options(-std=c17 -Wall -Wextra -Wpedantic -Werror)

add_executable(with_shared consumer.c)
target_link_libraries(with_shared PRIVATE keel::keel)

add_executable(with_static consumer.c)
target_link_libraries(with_static PRIVATE keel::static)
