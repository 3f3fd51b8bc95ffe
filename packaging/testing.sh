# shellcheck shell=bash
# What the scripts that try osc from outside share. It sets `checkout`, and `work`, a new directory.

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
work=$(mktemp -d)

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# Usage: expect PATTERN COMMAND... The command succeeds and prints a line that matches.
expect() {
  local output
  output=$("${@:2}" 2>&1) || fail "'${*:2}' failed: $output"
  grep -qE -- "$1" <<<"$output" || fail "'${*:2}' printed no line like '$1': $output"
}

# The same for a command that must fail.
expect_refusal() {
  local output
  ! output=$("${@:2}" 2>&1) || fail "'${*:2}' succeeded: $output"
  grep -qE -- "$1" <<<"$output" || fail "'${*:2}' printed no line like '$1': $output"
}

# Makes $1 a repository whose one commit holds the checkout's files as they are now.
snapshot() {
  git init -q "$1"
  git --git-dir="$1/.git" --work-tree="$checkout" add --all
  git -C "$1" -c user.name=test -c user.email=test@example.invalid commit -qm Snapshot
  git -C "$1" reset -q --hard
}

# Each module that uses the snapshot has a server, and output elsewhere.
clean_up() {
  local module
  for module in "$work"/*/MODULE.bazel; do
    [[ -f $module && $module != "$work"/osc/* ]] || continue
    (cd "${module%/*}" && "$checkout/tools/bazelw" clean --expunge 2>/dev/null) || true
  done
  rm -rf "$work"
}
trap clean_up EXIT
