# shellcheck shell=bash
# Finds what ./dev needs: on the PATH, else from conda-forge into .tools, else from the system's packages.

tools=$PWD/.tools
PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
# On a machine with no GCC of its own, conda-forge's DPC++ must be told of the one that comes with it.
[[ -e /usr/bin/g++ ]] || command -v icpx >/dev/null || export ICPXCFG=$tools/dpcpp/bin/x86_64-conda-linux-gnu-icpx.cfg

say() { printf '\n== %s\n' "$*" >&2; }
die() {
  printf 'dev: %s\n' "$*" >&2
  exit 1
}
has() { command -v "$1" >/dev/null; }

# from_conda NAME PACKAGE...: makes .tools/NAME, once.
from_conda() {
  local prefix=$tools/$1 conda
  shift
  [[ -e $prefix/.complete ]] && return
  for conda in micromamba mamba conda; do
    has "$conda" || continue
    say "Installing $* from conda-forge into $prefix"
    rm -rf "$prefix"
    "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2 &&
      touch "$prefix/.complete" && return
  done
  return 1
}

# from_system DEBIAN_PACKAGE OTHER_PACKAGE
from_system() {
  local sudo=()
  if ((EUID != 0)); then
    has sudo || return 1
    sudo=(sudo)
  fi
  say "Installing $1 with the system's package manager"
  if has apt-get; then
    "${sudo[@]}" apt-get update -qq && "${sudo[@]}" apt-get install -y -qq "$1"
  elif has dnf; then
    "${sudo[@]}" dnf install -y "$2"
  elif has zypper; then
    "${sudo[@]}" zypper install -y "$2"
  else
    false
  fi >&2
}

# at_least COMMAND VERSION
at_least() {
  has "$1" && printf '%s\n' "$2" "$("$1" --version 2>&1 | grep -Eom1 '[0-9]+\.[0-9]+' | head -n 1)" | sort -VC
}

# provide COMMAND VERSION CONDA_PACKAGES DEBIAN_PACKAGE [OTHER_PACKAGE]
provide() {
  local packages
  read -ra packages <<<"$3"
  at_least "$1" "$2" && return
  if from_conda "$1" "${packages[@]}"; then
    PATH=$tools/$1/bin:$PATH
  else
    from_system "$4" "${5:-$4}"
  fi
  hash -r
  at_least "$1" "$2"
}

need() { provide "$@" || die "$1 $2 or later is needed, and could not be installed; put it on the PATH, or install micromamba"; }

need_rust() {
  need c++ 8 "c-compiler cxx-compiler" g++ gcc-c++
  need cargo 1.88 rust cargo
}

need_build_tools() {
  need_rust
  need cmake 3.20 cmake cmake
  need make 3 make make
}

system_loader() {
  local folder folders
  IFS=: read -ra folders <<<"${LD_LIBRARY_PATH:-}"
  for folder in "${folders[@]}"; do
    [[ -e $folder/libze_loader.so.1 ]] && echo "$folder/libze_loader.so.1" && return
  done
  PATH=$PATH:/sbin ldconfig -p 2>/dev/null | awk '$1 == "libze_loader.so.1" && !found { print $NF; found = 1 } END { exit !found }'
}

# Prints the path of Intel's Level Zero loader.
find_loader() {
  system_loader && return
  from_conda level-zero level-zero && echo "$tools/level-zero/lib/libze_loader.so.1" && return
  from_system libze1 level-zero && system_loader
}

# Prints the prefix of DPC++, with Intel's OpenCL CPU runtime. DEV_DPCPP names one, or is `off`.
find_dpcpp() {
  [[ ${DEV_DPCPP:-} != off ]] || return 1
  if [[ -n ${DEV_DPCPP:-} ]]; then
    echo "$DEV_DPCPP"
  elif has icpx; then
    dirname "$(dirname "$(command -v icpx)")"
  else
    from_conda dpcpp dpcpp_linux-64=2025.3.2 intel-opencl-rt=2025.3.2 level-zero && echo "$tools/dpcpp"
  fi
}

need_dpcpp() { find_dpcpp || die "this needs DPC++; put icpx on the PATH, or install micromamba to get it from conda-forge"; }

# Prints the folder with the runtimes of other oneAPI releases, which Intel publishes on PyPI, and the compiler that is
# nearest to 2025.0.
find_sycl_runtimes() {
  local folder=$tools/oneapi release
  from_conda oneapi/compiler-2025.1 dpcpp_impl_linux-64=2025.1.0 || return 1
  for release in 2025.0.1 2025.0.5 2026.2.1; do
    [[ ! -e $folder/$release/.complete ]] || continue
    from_conda pip pip || return 1
    say "Installing the SYCL runtime $release into $folder"
    "$tools/pip/bin/pip" install --quiet --ignore-installed --root-user-action ignore --prefix "$folder/$release" \
      "intel-sycl-rt==$release" >&2 && touch "$folder/$release/.complete" || return 1
  done
  echo "$folder"
}

# Sets the variables by which CMake finds libpng.
find_libpng() {
  if [[ ! -e /usr/include/png.h ]] && from_conda libpng libpng zlib; then
    export PNG_ROOT=$tools/libpng ZLIB_ROOT=$tools/libpng
  else
    [[ -e /usr/include/png.h ]] || from_system libpng-dev libpng-devel
  fi
}

# Prints the folder with Intel's current driver, compiler and loader, for the simulated card.
find_intel_driver() {
  local folder=${SIM_CARD_PACKAGES:-$tools/intel}
  [[ -e $folder/versions ]] || scripts/unpack-intel-driver.sh "$folder" >&2 || return 1
  echo "$folder"
}
