#!/usr/bin/env bash
# unpack-intel-driver.sh FOLDER
# Unpacks Debian unstable's Level Zero driver, GPU compiler and loader, with the C library that they need.
# It installs nothing, and leaves the system's package lists alone.
set -euo pipefail
folder=$(realpath --canonicalize-missing "$1")
keyring=/usr/share/keyrings/debian-archive-keyring.gpg
if ! command -v apt-get >/dev/null || [[ ! -e $keyring ]]; then
  echo "The simulated card needs apt and debian-archive-keyring, to fetch Intel's driver from Debian." >&2
  exit 1
fi
# shellcheck disable=SC2016 # apt expands it
mirror=${DEV_DEBIAN_MIRROR:-$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m1 '/debian/\?$' || true)}
[[ -n $mirror ]] || { echo "apt knows no Debian mirror. Name one in DEV_DEBIAN_MIRROR." >&2 && exit 1; }

printf "\n== Unpacking Intel's driver from Debian unstable into %s\n" "$folder"
work=$folder/apt
rm -rf "$work" "$folder/root" "$folder/kernels"
mkdir -p "$work"/{lists,archives}/partial "$folder/root"
touch "$work/status"
echo "deb [arch=amd64 signed-by=$keyring] $mirror sid main" >"$work/sources.list"
apt=(apt-get -qq "-oDir::Etc::SourceList=$work/sources.list" -oDir::Etc::SourceParts=- "-oDir::State::Lists=$work/lists"
  "-oDir::State::status=$work/status" "-oDir::Cache=$work" "-oAPT::Sandbox::User=$(id -un)" -oDebug::NoLocking=1)
"${apt[@]}" update
"${apt[@]}" install --yes --download-only --no-install-recommends libze-intel-gpu1 libze1 libze-dev libigc2 libigdfcl2 intel-ocloc
for package in "$work"/archives/*.deb; do dpkg-deb --extract "$package" "$folder/root"; done

version() { dpkg-deb --field "$work/archives/$1"_*.deb Version | sed 's/-[^-]*$//'; }
versions="driver $(version libze-intel-gpu1), compiler $(version libigc2), loader $(version libze1)"
rm -rf "$work"
echo "$versions" >"$folder/versions"
