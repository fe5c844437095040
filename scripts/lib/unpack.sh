# shellcheck shell=bash disable=SC2154
# What unpack-pcp and unpack-pcp7 share. Each sets root and stamp, defines fill,
# which puts packages into $tree with $work as scratch space, and calls unpack_once.

apt=(-qq -o Acquire::Retries=3 -o "APT::Sandbox::User=$(id -un)")

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# unpack_once makes the cache folder unless it is up to date, and prints its path.
unpack_once() {
  [[ $root == /* ]] || fail "the cache folder must be an absolute path, not $root"
  if [[ $(cat "$root/.unpacked" 2>/dev/null) != "$stamp" ]]; then
    command -v apt-get >/dev/null || fail "this system has no apt-get: install PCP with its own package manager"
    [[ ! -e $root || -f $root/.unpacked || -z $(ls -A "$root") ]] || fail "$root holds other files: choose another cache folder"
    echo "Unpacking PCP into $root" >&2
    mkdir -p "$(dirname "$root")"
    unpack >&2
  fi
  echo "$root"
}

unpack() {
  work=$(mktemp -d "$root.XXXXXX")
  trap 'rm -rf "$work"' EXIT
  tree=$work/tree
  mkdir -m 755 "$tree"
  fill
  relocate "$tree"
  echo "$stamp" >"$tree/.unpacked"
  [[ ! -e $root ]] || mv "$root" "$work/old"
  mv "$tree" "$root"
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

# extract FOLDER DEB...
extract() {
  local deb
  for deb in "${@:2}"; do
    dpkg -x "$deb" "$1"
  done
}

# relocate aims the packages' absolute links and settings at the cache folder.
relocate() {
  local link line
  while IFS= read -r -d '' link; do
    ln -sfn "$root$(readlink "$link")" "$link"
  done < <(find "$1" -type l -lname '/*' -print0)
  while IFS= read -r line; do
    if [[ $line =~ ^(PCP_[A-Z0-9_]*_(DIR|PATH)=)(/.*) ]]; then
      line=${BASH_REMATCH[1]}$root${BASH_REMATCH[3]}
    elif [[ $line == PCP_AWK_PROG=* && -x $1/usr/bin/gawk ]]; then
      line="PCP_AWK_PROG=\"$root/usr/bin/gawk --posix\""
    elif [[ $line == PCP_PYTHON_PROG=* && -x $1/usr/bin/python3 ]]; then
      line=PCP_PYTHON_PROG=$root/usr/bin/python3
    fi
    printf '%s\n' "$line"
  done <"$1/etc/pcp.conf" >"$1/etc/pcp.conf.new"
  mv "$1/etc/pcp.conf.new" "$1/etc/pcp.conf"
}
