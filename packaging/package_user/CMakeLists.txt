cmake_minimum_required(VERSION 4.4)
project(package_user C CXX)

find_package(osc 0.1 REQUIRED)
find_package(MPI REQUIRED COMPONENTS C)

add_executable(hash_table hash_table.cc)
target_link_libraries(hash_table osc::osc)

add_executable(mpi_histogram mpi_histogram.c)
target_link_libraries(mpi_histogram osc::mpi MPI::MPI_C)

enable_testing()
add_test(NAME job COMMAND osc::oscrun -n 4 $<TARGET_FILE:hash_table>)
