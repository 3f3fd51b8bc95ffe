# shellcheck shell=bash
# Functions that install what is missing from this machine. They write only to stderr.
#
#   source tools/install.sh
#   need_debian_packages patchelf pkg-config
#   need_conda_package buildifier=8.5.1 "$build_cache/buildifier" bin/buildifier

build_cache=${OSC_BUILD_CACHE:-${XDG_CACHE_HOME:-~/.cache}/osc}

note() { echo "osc: $*" >&2; }

die() {
  note "$@"
  exit 1
}

apt_as_root() {
  local as_root=()
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@" \
    </dev/null >&2
}

# Other distributions are left alone: the build names any library that it cannot find.
need_debian_packages() {
  [[ -z ${OSC_BUILD_SKIP_PACKAGES:-} ]] && command -v dpkg-query >/dev/null || return 0
  local installed package missing=()
  installed=$(dpkg-query -W -f='${db:Status-Status} ${Package};' "$@" 2>/dev/null || true)
  for package in "$@"; do
    [[ ";$installed" == *";installed $package;"* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  local advice="As root, run 'apt-get install ${missing[*]}'."
  advice+=" If you have them from elsewhere, set OSC_BUILD_SKIP_PACKAGES=1."
  ((EUID == 0)) || command -v sudo >/dev/null ||
    die "Debian packages are missing and there is no sudo. $advice"
  note "installing Debian packages: ${missing[*]}"
  # One unreachable source fails the update, though the others may have all that is needed.
  apt_as_root update || true
  apt_as_root install -y --no-install-recommends "${missing[@]}" ||
    die "could not install them. $advice"
}

# Installs the packages $1, separated by spaces, from conda-forge in directory $2, unless that holds the program $3.
need_conda_package() {
  local package=$1 prefix=$2 program=$3 packages
  read -ra packages <<<"$package"
  [[ ! -x $prefix/$program ]] || return 0
  command -v micromamba >/dev/null || die "installing $package needs micromamba on the PATH."
  mkdir -p "$build_cache"
  (
    flock 9
    [[ ! -x $prefix/$program ]] || exit 0
    note "installing $package from conda-forge in $prefix"
    micromamba create -qy -p "$prefix" --override-channels -c conda-forge "${packages[@]}" </dev/null >&2
  ) 9>"$build_cache/install.lock" || die "could not install $package."
}
