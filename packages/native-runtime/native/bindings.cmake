# Builds an addon that has generated bindings. It needs no vendor's header, since libraries are opened at run time.
include("${CMAKE_CURRENT_LIST_DIR}/addon.cmake")
file(GLOB runtime CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/*.cpp")
target_sources(addon PRIVATE ${runtime})
target_include_directories(addon PRIVATE "${CMAKE_CURRENT_LIST_DIR}")
find_package(Threads REQUIRED)
target_link_libraries(addon PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
