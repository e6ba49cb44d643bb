# A user's project, built against the installed package.
cmake_minimum_required(VERSION 3.13)
project(user C)
find_package(symheap 0.1 REQUIRED)

add_executable(shared ../profiler.c)
target_link_libraries(shared symheap::shmem)
add_executable(static ../profiler.c)
target_link_libraries(static symheap::shmem_static)
