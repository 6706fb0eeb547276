cmake_minimum_required(VERSION 3.15)
project(tutti-ucx CXX)
execute_process(
  COMMAND node -p "path.dirname(require.resolve('@tutti/native-runtime/package.json'))"
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" OUTPUT_VARIABLE native_runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
include("${native_runtime}/native/bindings.cmake")
