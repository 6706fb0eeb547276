cmake_minimum_required(VERSION 3.15)
project(tutti-ucx CXX)
include(native/generated/addon.cmake)
