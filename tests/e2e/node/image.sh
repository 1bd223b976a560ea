#!/usr/bin/env bash
# Builds the Dockerfile without a registry, in a user namespace that has no rights on this machine.
# The base is a stand-in for python:3.13-slim: Debian's essentials, and conda-forge's Python.
#
#   image.sh build DIR slim|full   build it, as the OCI layout DIR/slim or DIR/full
#   image.sh run DIR slim|full COMMAND...
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../../.." && pwd -P)
verb=$1 variant=$3
mkdir -p "$2"/{home,tmp}
dir=$(cd "$2" && pwd -P)
outside=200000 # the user out here that is root in there

make_base() {
  rm -rf "$dir/base" "$dir/python"
  # shellcheck disable=SC2016  # apt expands these
  apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) main' 'Origin: Debian' | sort -u |
    mmdebstrap --quiet --variant=essential --skip=chroot/mount --include=ca-certificates,libstdc++6 \
      --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
      --aptopt='Acquire::Check-Valid-Until "false"' "" "$dir/base" -
  micromamba create --quiet --yes --prefix "$dir/python" --relocate-prefix /usr/local \
    --override-channels --channel conda-forge python=3.13 pip
  cp -a --remove-destination "$dir"/python/{bin,lib,ssl} "$dir/base/usr/local"
  find "$dir/base/usr/local" \( -name '*.pyc' -o -name '*.a' \) -delete # as the real one does
  tar -c --owner 0 --group 0 --exclude './dev/*' -f "$dir/base.new" -C "$dir/base" .
  mv "$dir/base.new" "$dir/base.tar"
  rm -rf "$dir/base" "$dir/python"
}

buildah_() {
  nsenter --user --target "$holder" unshare --mount env -i -C "$dir" PATH=/usr/bin:/bin HOME="$dir/home" \
    TMPDIR="$dir/tmp" XDG_RUNTIME_DIR="$dir/tmp" BUILDAH_ISOLATION=chroot \
    buildah --storage-driver vfs --root "$dir/store" --runroot "$dir/tmp/run" "$@"
}

build() {
  local base certificates=/etc/ssl/certs/ca-certificates.crt target=(--target slim)
  [[ $variant == slim ]] || target=()
  [[ -f $dir/base.tar ]] || make_base
  rm -rf "$dir/source" "${dir:?}/$variant" && mkdir "$dir/source"
  git -C "$checkout" ls-files -z --cached --others --exclude-standard Dockerfile pyproject.toml README.md LICENSE src |
    tar -c -C "$checkout" --null --ignore-failed-read -T - | tar -x -C "$dir/source"
  chown -R $outside:$outside "$dir/source"
  if ! buildah_ images -q localhost/python:3.13-slim &>/dev/null; then
    base=$(buildah_ from scratch)
    buildah_ add -q "$base" base.tar /
    buildah_ config --env PATH=/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin --env PIP_CERT=$certificates "$base"
    buildah_ commit -q --rm "$base" localhost/python:3.13-slim
  fi
  buildah_ build --layers --pull-never --build-context python:3.13-slim=container-image://localhost/python:3.13-slim \
    -v $certificates:$certificates:ro "${target[@]}" -t "localhost/nodeward:$variant" source
  buildah_ push -q "localhost/nodeward:$variant" "oci:$variant:localhost/nodeward:$variant"
}

run() {
  local container status=0
  container=$(buildah_ from --pull-never "localhost/nodeward:$variant")
  buildah_ run "$container" -- "$@" || status=$?
  buildah_ rm "$container" >/dev/null
  return $status
}

chown $outside:$outside "$dir" "$dir"/{home,tmp}
unshare --user sleep inf &
holder=$!
trap 'kill $holder' EXIT
until [[ $(readlink /proc/$holder/ns/user) != $(readlink /proc/$$/ns/user) ]]; do sleep 0.1; done
for map in uid_map gid_map; do echo "0 $outside 65536" >/proc/$holder/$map; done
"$verb" "${@:4}"
