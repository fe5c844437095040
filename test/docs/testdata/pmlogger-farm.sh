#!/usr/bin/env bash
# This stands for PCP's service pmlogger_farm, whose scripts cannot be kept to a tree. It starts a
# pmlogger for each new line of control.d, by the rules of pmlogger.control(5).
set -euo pipefail
source "$PCP_CONF"
declare -A taken

while read -r host primary _ folder line; do
  dir=${folder#+}
  dir=${dir/PCP_ARCHIVE_DIR/$PCP_ARCHIVE_DIR}
  if [[ -v taken[$dir] ]]; then
    echo "two lines have the folder $dir"
    exit 1
  fi
  taken[$dir]=1
  [[ $primary == n && ! -d $dir ]] || continue

  read -ra args <<<"$line"
  [[ $folder == +* ]] || args+=(%Y%m%d.%H.%M)
  mkdir "$dir"
  (cd "$dir" && exec pmlogger -h "${host/LOCALHOSTNAME/local:}" "${args[@]}") </dev/null &
done < <(grep -hv '^[#$]\|^$' "$PCP_PMLOGGERCONTROL_PATH".d/*)
