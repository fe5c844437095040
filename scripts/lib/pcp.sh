# shellcheck shell=bash
# need_pcp unpacks Debian's PCP, unless another is installed or named. internal/testing/pcplab looks in the same order.
need_pcp() {
  local conf=${PMDA_PCP_CONF:-${PCP_CONF:-${PCP_DIR:-}/etc/pcp.conf}}
  [[ -f $conf && -x $(sed -n 's/^PCP_BINADM_DIR=//p' "$conf" | tr -d '"')/pmcd ]] || scripts/unpack-pcp >/dev/null
}
