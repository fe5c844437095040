# shellcheck shell=bash
# need_pcp PCP.CONF unpacks Debian's PCP, unless that file belongs to a PCP that has a pmcd.
need_pcp() {
  [[ -f $1 && -x $(sed -n 's/^PCP_BINADM_DIR=//p' "$1" | tr -d '"')/pmcd ]] || scripts/unpack-pcp >/dev/null
}
