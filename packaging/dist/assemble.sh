#!/bin/bash
# Packs a relocatable prefix. dist.bzl runs it.
#
#   assemble.sh OUTPUT VERSION MANIFEST [-IDIRECTORY...]
#
# Each line of the manifest has a file, a tab, and its path in the prefix.
set -euo pipefail
shopt -s nullglob
output=$1 version=$2 manifest=$3 include_flags=("${@:4}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
prefix=$work/osc-$version
lib=$prefix/lib
abi=${version%.*}

place() { install -D -m "$([[ -x $1 ]] && echo 755 || echo 644)" "$1" "$prefix/$2"; }

elf_files() {
  local file
  find "$prefix" -type f -not -path "$prefix/include/*" | while IFS= read -r file; do
    if cmp -s -n 4 "$file" <(printf '\177ELF'); then echo "$file"; fi
  done
}

add_abseil_headers() (
  cd "$1"
  find -L absl \( -name '*.h' -o -name '*.inc' \) \
    -exec cp -L --parents --no-preserve=mode -t "$prefix/include/osc" {} +
  # As in tools/extensions.bzl.
  sed -i 's/#include <ciso646>/#include <cstdint>\n#include <version>/' "$prefix/include/osc/absl/base/options.h"
)

# The headers that osc/osc.h reaches, and all of Abseil's, since its types are in the API.
add_headers() {
  local reached header root
  reached=$(c++ -std=c++20 -M "${include_flags[@]}" -x c++ - <<<'#include "osc/osc.h"' | tr -s ' ' '\n')
  root=$(sed -n 's|osc/osc\.h$||p' <<<"$reached" | head -n 1)
  for header in $reached; do
    case $header in
      */absl/base/config.h) add_abseil_headers "${header%absl/*}" ;;
      /* | */absl/*) ;;
      "$root"*.h) install -D -m 644 "$header" "$prefix/include/osc/${header#"$root"}" ;;
    esac
  done
}

add_licence() {
  local package
  package=$(dpkg-query -S "$(realpath "$1")" 2>/dev/null) || return 0
  place "/usr/share/doc/${package%%:*}/copyright" "share/doc/osc/licences/${package%%:*}"
  place /usr/share/common-licenses/Apache-2.0 share/doc/osc/licences/Apache-2.0
}

# Clusters seldom have these in the right version. hwloc, PMIx and MPI must be the host's own.
add_libraries() {
  local library sibling
  elf_files | xargs -d '\n' ldd | awk '$1 ~ /^lib(absl_|hwy|protobuf|utf8_)/ { print $3 }' | sort -u |
    while IFS= read -r library; do
      place "$library" "lib/${library##*/}"
      [[ $library != */libabsl_* || $library == */libabsl_status.* ]] || continue
      add_licence "$library"
      [[ $library == */libabsl_* ]] || continue
      for sibling in "${library%/*}"/libabsl_*.so."${library##*.so.}"; do
        place "$sibling" "lib/${sibling##*/}"
      done
    done
}

make_relocatable() {
  local file
  elf_files | while IFS= read -r file; do
    patchelf --set-rpath "\$ORIGIN/$(realpath --relative-to="${file%/*}" "$lib")" "$file"
  done
}

fill_templates() {
  local library abseil=
  for library in "$lib"/libabsl_*; do abseil+=" -l:${library##*/}"; done
  sed -i "s/@VERSION@/$version/g; s/@ABI@/$abi/g; s/ @ABSEIL@/$abseil/" \
    "$lib"/pkgconfig/* "$lib"/cmake/osc/* "$prefix/bin/osc_bench"
}

while IFS=$'\t' read -r file path; do place "$file" "$path"; done <"$manifest"
mkdir -p "$prefix/include/osc"
add_headers
add_libraries
make_relocatable
fill_templates
ln -s "libosc.so.$version" "$lib/libosc.so.$abi"
ln -s "libosc.so.$abi" "$lib/libosc.so"

tar --create --gzip --sort=name --mtime=2020-01-01Z --owner=0 --group=0 --numeric-owner \
  --mode=go-w,a+rX --file="$output" --directory="$work" "osc-$version"
