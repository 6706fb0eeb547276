cmake_minimum_required(VERSION 3.15)
project(tutti-native-cuda CXX)
include(native/generated/addon.cmake)
