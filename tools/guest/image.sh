# shellcheck shell=bash disable=SC2154
# The guest's kernel and first file system, made from Debian's packages. Source it after
# tools/install.sh.
#
#   need_guest_image && echo "$guest_kernel" "$guest_initramfs"

guest_sources=$(dirname "${BASH_SOURCE[0]}")
guest_cache=${RXE_CACHE:-$build_cache/guest}
guest_kernel=$guest_cache/kernel
guest_initramfs=$guest_cache/initramfs-$(cksum <"$guest_sources/init" | cut -d' ' -f1)
# Soft-RoCE asks for crc32 only at run time, so modprobe does not know of it.
guest_modules=(virtio_pci virtio_console 9pnet_virtio 9p overlay veth sch_netem crc32_generic
  ib_uverbs rdma_ucm rdma_rxe)

has_rdma_device() { grep -qs ACTIVE /sys/class/infiniband/*/ports/*/state; }

# The newest kernel series that apt knows, or else the release's own.
kernel_package() {
  local series
  series=$(apt-cache pkgnames linux-image- | sed -nE '/^linux-image-[0-9]+\.[0-9]+-amd64$/p' |
    sort -V | tail -1)
  { apt-cache depends "${series:-linux-image-amd64}" 2>/dev/null || true; } |
    awk '/Depends: linux-image-/ {print $2}'
}

# The bare ELF file boots without being decompressed under emulation.
extract_elf() {
  local offset tool
  while IFS=: read -r offset _; do
    for tool in xz zstd; do
      tail -c +$((offset + 1)) "$1" | "$tool" -dc >"$2" 2>/dev/null || true
      if cmp -s -n 4 "$2" <(printf '\177ELF'); then return; fi
    done
  done < <(LC_ALL=C grep -aboP '\xfd7zXZ\x00|\x28\xb5\x2f\xfd' "$1")
  cp "$1" "$2"
}

# Works in the current directory. The modules' names sort in the order of loading.
fetch_kernel() {
  local package version module number=10
  package=$(kernel_package)
  if [[ -z $package ]] || ! apt-get -qq download "$package" 2>/dev/null; then
    apt_as_root update || true
    package=$(kernel_package)
    apt-get -qq download "$package" >&2 || die "could not download a Debian kernel for the guest."
  fi
  note "unpacking $package in $guest_cache"
  dpkg -x ./*.deb root
  [[ -d root/lib/modules ]] || ln -s usr/lib root/lib
  version=$(ls root/lib/modules)
  depmod -b root "$version"
  modprobe -C /dev/null -d root -S "$version" --show-depends -a "${guest_modules[@]}" |
    awk '$1 == "insmod" && !seen[$2]++ {print $2}' >order
  mkdir -p "$guest_cache/modules"
  while read -r module; do
    ((++number))
    xz -dcf "$module" >"$guest_cache/modules/$number-$(basename "$module" .xz)"
  done <order
  extract_elf "root/boot/vmlinuz-$version" kernel
  mv kernel "$guest_kernel"
}

pack_initramfs() {
  mkdir -p files/{bin,dev,proc,sys,host,ram,root,job}
  cp "$(command -v busybox)" files/bin
  cp -r "$guest_cache/modules" files
  install -m 755 "$1" files/init
  (cd files && find . | cpio --quiet -o -H newc -R 0:0) >initramfs
  mv initramfs "$guest_initramfs"
}

need_guest_image() {
  [[ ! -f $guest_initramfs ]] || return 0
  need_debian_packages busybox-static cpio ibverbs-providers iproute2 kmod qemu-system-x86 \
    xz-utils zstd
  mkdir -p "$guest_cache"
  (
    flock 9
    PATH=$PATH:/usr/sbin:/sbin
    init=$(realpath "$guest_sources/init")
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    cd "$work" || exit
    [[ -f $guest_kernel ]] || fetch_kernel
    [[ -f $guest_initramfs ]] || pack_initramfs "$init"
  ) 9>"$guest_cache/lock"
}
