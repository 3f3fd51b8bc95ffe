#!/bin/sh
# on_host.sh HOST COMMAND...: like ssh, but HOST is a network namespace.
host=$1
shift
# shellcheck disable=SC2016  # The inner shell expands them.
exec ip netns exec "$host" unshare --uts sh -c 'hostname "$0" && eval "$1"' "$host" "$*"
