# shellcheck shell=bash disable=SC2154
# What the unpack scripts share. Each sets root and stamp, and calls unpack_once. It defines
# fill, which puts packages into $tree with $work as scratch space, and may define finish,
# which runs once $tree has become $root.

# Root's home is closed to the other accounts that tests run PCP as.
# internal/testing/pcplab looks in the same place.
if [[ $EUID == 0 ]]; then
  cache=${XDG_CACHE_HOME:-/var/cache}/pmda
else
  cache=${XDG_CACHE_HOME:-$HOME/.cache}/pmda
fi
umask 022

apt=(-qq -o Acquire::Retries=3 -o "APT::Sandbox::User=$(id -un)")

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

finish() { :; }

# unpack_once makes the cache folder unless it is up to date, and prints its path.
unpack_once() {
  [[ $root == /* ]] || fail "the cache folder must be an absolute path, not $root"
  is_unpacked || (unpack) >&2
  echo "$root"
}

is_unpacked() {
  [[ $(cat "$root/.unpacked" 2>/dev/null) == "$stamp" ]]
}

unpack() {
  command -v apt-get >/dev/null || fail "this system has no apt-get: install PCP with its own package manager"
  mkdir -p "$(dirname "$root")"
  exec 9>"$root.lock"
  flock 9
  ! is_unpacked || return 0
  [[ ! -e $root || -f $root/.unpacked || -z $(ls -A "$root") ]] || fail "$root holds other files: choose another cache folder"
  echo "Unpacking into $root"
  work=$(mktemp -d "$root.XXXXXX")
  trap 'rm -rf "$work"' EXIT
  tree=$work/tree
  mkdir "$tree"
  fill
  relocate_links
  touch "$tree/.unpacked"
  [[ ! -e $root ]] || mv "$root" "$work/old"
  mv "$tree" "$root"
  finish
  echo "$stamp" >"$root/.unpacked"
}

# download_for_system FOLDER PACKAGE... downloads from the system's own sources.
download_for_system() {
  local folder=$1 own=("${apt[@]}" -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache")
  shift
  mkdir -p "$folder" "$work"/{lists/partial,cache}
  if ! download "$folder" "${apt[@]}" -- "$@" 2>/dev/null; then
    # The system's package lists are missing or stale, and only root may refresh them.
    apt-get "${own[@]}" update || true # one broken source must not hide the others
    download "$folder" "${own[@]}" -- "$@" || fail "cannot download $*"
  fi
}

# download FOLDER APT-OPTION... -- PACKAGE... fetches packages and those of their dependencies that are not installed.
download() {
  local folder=$1 options=() missing
  while shift && [[ $1 != -- ]]; do options+=("$1"); done
  shift
  missing=$(apt-get "${options[@]}" --simulate --no-install-recommends install "$@" | awk '$1 == "Inst" && $3 !~ /^\[/ { print $2 }') || return
  # shellcheck disable=SC2086 # one package a word
  (cd "$folder" && apt-get "${options[@]}" download "$@" $missing)
}

# extract FOLDER DEB... puts the scripts of each package in FOLDER/DEBIAN/PACKAGE.
extract() {
  local deb name
  mkdir -p "$1/DEBIAN"
  for deb in "${@:2}"; do
    name=${deb##*/}
    dpkg -x "$deb" "$1"
    dpkg -e "$deb" "$1/DEBIAN/${name%%_*}"
  done
}

# relocate_links aims the packages' absolute links at the cache folder.
relocate_links() {
  local link
  while IFS= read -r -d '' link; do
    ln -sfn "$root$(readlink "$link")" "$link"
  done < <(find "$tree" -type l -lname '/*' -print0)
}

# relocate_settings aims the paths in pcp.conf at the cache folder.
relocate_settings() {
  local line
  while IFS= read -r line; do
    if [[ $line =~ ^(PCP_[A-Z0-9_]*_(DIR|PATH)=)(/.*) ]]; then
      line=${BASH_REMATCH[1]}$root${BASH_REMATCH[3]}
    elif [[ $line == PCP_AWK_PROG=* && -x $tree/usr/bin/gawk ]]; then
      line="PCP_AWK_PROG=\"$root/usr/bin/gawk --posix\""
    elif [[ $line == PCP_PYTHON_PROG=* && -x $tree/usr/bin/python3 ]]; then
      line=PCP_PYTHON_PROG=$root/usr/bin/python3
    fi
    printf '%s\n' "$line"
  done <"$tree/etc/pcp.conf" >"$tree/etc/pcp.conf.new"
  mv "$tree/etc/pcp.conf.new" "$tree/etc/pcp.conf"
}
