#!/usr/bin/env bash
# Builds and runs the halo exchange outside the checkout, getting celerity-ze in one of the ways that users do.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"

way=$1 build=$2
checkout=$(cd "$(dirname "$0")/../.." && pwd)
installed=$build/tests/prefix
# The ways that compile the library share its dependencies.
cargo_dir=$build/tests/consumer-cargo
cd "$scratch"
mkdir project
cp "$checkout"/{tests/packaging/CMakeLists.txt,examples_cpp/halo_exchange/halo_exchange.cc} project

run() {
  local output
  output=$("$1")
  expect "$output" "2048: every byte is right" "128: every byte is right"
}

build_and_run() {
  "$CMAKE" -S project -B out -DWAY="$way" -DORIGIN="$1" -DCELERITY_ZE_CARGO="$CARGO" -DCELERITY_ZE_CARGO_DIR="$cargo_dir"
  "$CMAKE" --build out
  run out/halo_exchange
}

pack() { "$CPACK" --config "$build/CPackConfig.cmake" -G "$1" -B packages; }

# The working tree, and not its last commit, is what is under test.
make_repository() {
  # Builds of this copy need no optimiser. That must not reach cpack, which builds the library that the other tests use.
  export CARGO_PROFILE_RELEASE_OPT_LEVEL=0 CARGO_PROFILE_RELEASE_CODEGEN_UNITS=16
  mkdir origin
  tar -C "$checkout" --exclude=./{.git,.tools,build,target,fuzz} -c . | tar -C origin -xm
  git -C origin init --quiet
  git -C origin checkout --quiet -b main
  git -C origin add .
  git -C origin -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit --quiet -m snapshot
}

case $way in
moved)
  cp -r "$installed" "moved to a path with spaces"
  expect "$("moved to a path with spaces/bin/cze" doctor)" "No problem found"
  build_and_run "$PWD/moved to a path with spaces"
  ;;
static)
  build_and_run "$installed"
  [[ $(readelf -d out/halo_exchange) != *libcelerity_ze* ]] || fail "it links the shared library"
  ;;
tarball)
  pack TGZ
  for archive in packages/*.tar.gz; do tar -xf "$archive"; done
  root=$(echo "$PWD"/celerity-ze-*)
  ZE_ENABLE_ALT_DRIVERS=$root/lib/celerity-ze/libze_emulator.so build_and_run "$root"
  ;;
deb)
  pack DEB
  dpkg-deb --extract packages/celerity-ze_*.deb root
  build_and_run "$PWD/root/usr"
  ;;
pkg-config)
  cp -r "$installed" moved
  read -ra flags < <(PKG_CONFIG_PATH=moved/lib/pkgconfig pkg-config --cflags --libs celerity-ze)
  "$CXX" -std=c++17 project/halo_exchange.cc "${flags[@]}" -Wl,-rpath,"$PWD/moved/lib" -o halo_exchange
  run ./halo_exchange
  ;;
git | subdirectory)
  make_repository
  build_and_run "$PWD/origin"
  ;;
cargo)
  make_repository
  mkdir -p user/src
  printf '[package]\nname = "user"\nedition = "2024"\n[dependencies]\ncelerity-ze = { git = "file://%s" }\n' "$PWD/origin" >user/Cargo.toml
  echo 'fn main() { print!("{}", celerity_ze::Backend::new(&Default::default()).unwrap().device_count()) }' >user/src/main.rs
  cp "$checkout/Cargo.lock" user
  [[ $("$CARGO" run --release --manifest-path user/Cargo.toml --target-dir "$cargo_dir") == 2 ]] || fail "it did not find two devices"
  ;;
*) fail "$way is not a way" ;;
esac
