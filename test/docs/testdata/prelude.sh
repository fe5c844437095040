# This runs ahead of each page's commands. It changes where they act and how long they wait, not what they do.

# A reader who sees no value yet tries again.
pminfo() {
  local out deadline=$((SECONDS + 60))
  until out=$(command pminfo "$@" 2>&1) && [[ $out == *"value "* && $out != *Error* ]]; do
    ((SECONDS < deadline)) || {
      echo "$out"
      return 1
    }
    sleep 0.1
  done
  echo "$out"
}

# Likewise for one who does not see the values of both hosts yet.
pmseries() {
  local deadline=$((SECONDS + 60))
  until [[ $* != *samples* || $(command pmseries "$@" | grep -c '] ') -ge 2 ]]; do
    ((SECONDS < deadline)) || return 1
    sleep 0.1
  done
  command pmseries "$@"
}

# And for one whose server was too slow for a poller's first fetch.
pmdactl() {
  local out deadline=$((SECONDS + 60))
  if [[ $1 != run || $* != *.poll.up* ]]; then
    command pmdactl "$@"
    return
  fi
  while out=$(command pmdactl "$@") && [[ $out == *"no values"* ]] && ((SECONDS < deadline)); do :; done
  echo "$out"
}

set -x
