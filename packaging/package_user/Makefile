CXXFLAGS += -std=c++20 -Wall -Wextra -Werror -MD $(shell pkg-config --cflags osc)
LDLIBS += $(shell pkg-config --libs osc)

all: halo work_stealing mpi_histogram

mpi_histogram: mpi_histogram.c
	mpicc.openmpi -o $@ $<
