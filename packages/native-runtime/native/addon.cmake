# Builds the addon of the package that includes this, from every source in its `native` folder.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/native/*.cpp")
add_library(addon MODULE ${sources} ${CMAKE_JS_SRC})
set_target_properties(addon PROPERTIES PREFIX "" SUFFIX ".node" CXX_STANDARD 17 CXX_VISIBILITY_PRESET hidden)
target_include_directories(addon SYSTEM PRIVATE ${CMAKE_JS_INC})
# A call into a thread that is being ended fails, and must not end the process.
target_compile_definitions(addon PRIVATE NAPI_VERSION=8 NAPI_DISABLE_CPP_EXCEPTIONS NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS)
target_compile_options(addon PRIVATE -Wall -Wextra)
# A trampoline or a signal handler may be called after the last worker that loaded the addon has ended.
target_link_options(addon PRIVATE -Wl,-z,nodelete)
target_link_libraries(addon PRIVATE ${CMAKE_JS_LIB})

option(SANITIZE "Build with AddressSanitizer" OFF)
if(SANITIZE)
  target_compile_options(addon PRIVATE -fsanitize=address -fno-omit-frame-pointer -g1 -O1)
  target_link_options(addon PRIVATE -fsanitize=address)
else()
  target_link_options(addon PRIVATE -s)
endif()
