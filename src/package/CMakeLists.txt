# What `cmake --install` and CPack ship: the objects of keel_core, with only public names visible.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME keel)

# Internal names have no prefix. In an archive of many objects they would collide with the user's,
# so the objects are joined into one, in which hidden names can be made local.
add_custom_command(OUTPUT keel.o DEPENDS keel_core VERBATIM
    COMMAND ${CMAKE_LINKER} -r --whole-archive $<TARGET_FILE:keel_core> -o keel.o
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden keel.o)
add_library(keel_static STATIC keel.o)
target_link_libraries(keel_static INTERFACE ${keel_dependencies_LIBRARIES} ${system_libraries})
set_target_properties(keel_static PROPERTIES EXPORT_NAME static)

add_library(keel_shared SHARED keel.o)
add_dependencies(keel_shared keel_static) # so that only one of them makes keel.o
target_link_libraries(keel_shared PRIVATE PkgConfig::keel_dependencies ${system_libraries})
target_link_options(keel_shared PRIVATE LINKER:--exclude-libs,ALL,--no-undefined)
set_target_properties(keel_shared PROPERTIES EXPORT_NAME keel VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
add_library(keel::keel ALIAS keel_shared)

set_target_properties(keel_static keel_shared PROPERTIES OUTPUT_NAME keel LINKER_LANGUAGE C
    INTERFACE_INCLUDE_DIRECTORIES $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src/include>)

install(TARGETS keel_static keel_shared EXPORT keel
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS keel)
install(DIRECTORY ../include/keel TYPE INCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/docs/keel.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/keel)
install(EXPORT keel NAMESPACE keel:: FILE keel-config.cmake DESTINATION ${package_directory})
write_basic_package_version_file(keel-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/keel-config-version.cmake
        DESTINATION ${package_directory})

# Relative to the file itself, since the prefix may be chosen as late as `cmake --install`.
file(RELATIVE_PATH include_path ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN system_libraries " -l" private_libraries)
configure_file(keel.pc.in keel.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/keel.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
    set(CPACK_GENERATOR DEB)
    set(CPACK_PACKAGE_CONTACT "The Keel project")
    set(CPACK_PACKAGE_DESCRIPTION "The C library, its headers and the keel command.")
    set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} keel keel /)
    set(CPACK_STRIP_FILES ON)
    set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
    set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
    # pkg-config reads their files even when it links the shared library.
    set(CPACK_DEBIAN_PACKAGE_DEPENDS
        "libopenblas-pthread-dev, libzip-dev, zlib1g-dev, libdeflate-dev, libyajl-dev, libnanopb-dev")
    include(CPack)
endif()
