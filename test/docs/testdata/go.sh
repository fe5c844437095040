#!/bin/sh
# This is the go command of the pages. Linking would take most of their time, so it puts an earlier
# program where the new one is to go. The real go then links only if that is out of date.
set -eu
case "$1 ${2:-}" in
"install ./cmd/...")
  mkdir -p "$GOBIN"
  cp $BUILT_COMMANDS "$GOBIN"
  exec "$REAL_GO" -C "$CHECKOUT" "$@" # The pages run it in a clone.
  ;;
"build -o")
  earlier=$SHARED/$(pwd -P | cksum | cut -d ' ' -f 1)
  [ ! -f "$earlier" ] || cp "$earlier" "$3"
  "$REAL_GO" "$@"
  cp "$3" "$earlier.$$"
  mv "$earlier.$$" "$earlier"
  ;;
*) exec "$REAL_GO" "$@" ;;
esac
