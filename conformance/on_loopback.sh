#!/bin/sh
# Runs a command in a network namespace that holds only loopback, so that an MPI listens on nothing else.
export UCX_NET_DEVICES=lo FI_TCP_IFACE=lo OMPI_MCA_btl_tcp_if_include=lo
exec unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' sh "$@"
