# SPDX-License-Identifier: GPL-2.0-or-later
cmake_minimum_required(VERSION 3.20)
project(verbs-test C)

add_executable(verbs-test verbs-test.c)
target_link_libraries(verbs-test rdmacm ibverbs)

# CTest runs on node0, and starts the client on node1.
enable_testing()
add_test(NAME verbs COMMAND sh -c
    [["$0" & ssh node1 "'$0' node0" && wait $!]] $<TARGET_FILE:verbs-test>)
