cmake_minimum_required(VERSION 3.20)
project(softmax LANGUAGES C)

find_package(plait 0.1 REQUIRED)
add_executable(softmax softmax.c)
target_link_libraries(softmax PRIVATE plait::plait)
