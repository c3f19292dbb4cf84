# Someone else's project, which Tool/test_install.py builds against an installed moe-gen.
cmake_minimum_required(VERSION 3.22)
project(user LANGUAGES C CXX)

find_package(moegen 0.1 REQUIRED)
add_executable(user user.cpp)
target_link_libraries(user PRIVATE moegen::moegen)
