#!/bin/bash
# Gives Debian 12 conda-forge's GCC 16, as PREFIX/wrappers/gcc and its kin. Run it as root.
#
#   install_gcc.sh PREFIX
set -euo pipefail
prefix=$1

# Without conda's sysroot, so that it builds against Debian's libraries.
micromamba create -qy -p "$prefix" --override-channels -c conda-forge --no-deps \
  {gcc_impl,gxx_impl,libgcc-devel,libstdcxx-devel}_linux-64=16 {binutils,ld}_impl_linux-64 \
  lib{gcc,gomp,sanitizer,stdcxx}=16

mkdir -p "$prefix/wrappers"
for tool in cc c++ gcc g++; do
  printf '#!/bin/sh\nexec %q --sysroot=/ "$@"\n' "$prefix/bin/x86_64-conda-linux-gnu-$tool" \
    >"$prefix/wrappers/$tool"
  chmod +x "$prefix/wrappers/$tool"
done

echo "$prefix/lib" >/etc/ld.so.conf.d/00-gcc.conf
ldconfig
