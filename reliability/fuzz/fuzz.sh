#!/bin/bash
# Builds a fuzzer under ASan and UBSan, and runs it from a fixed seed.
#
#   fuzz.sh layout|frame [LIBFUZZER_OPTION]...    such as -runs=10000 or -max_total_time=600
#   fuzz.sh layout|frame CRASH_FILE               repeats one input
#
# It needs libFuzzer: Debian's libclang-rt-22-dev, or the archive that LIBFUZZER names.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
case ${1:-} in
  layout) longest=512 ;;
  frame) longest=20000 ;;
  *)
    sed -n '2,/^set /s/^# \?//p' "$0"
    [[ ${1:-} == --help ]]
    exit
    ;;
esac
fuzzer=$1_fuzzer
shift

archives=(/usr/lib/llvm-*/lib/clang/*/lib/linux/libclang_rt.fuzzer-"$(uname -m)".a)
archive=${LIBFUZZER:-${archives[-1]}}
[[ -f $archive ]] || {
  echo "fuzz.sh: there is no libFuzzer at $archive; see --help" >&2
  exit 2
}

# Only the code that reads input is compiled again, with coverage.
parsers='^transport/(link|port|route|server|lease)\.cc,^transport/layout/(encoding|shape)\.cc'
parsers+=',^sync/(locks|signals|notifications)\.cc,^accumulate/accumulator\.cc'
(cd "$root" && tools/bazelw build --config=asan --linkopt="$archive" \
  --per_file_copt="$parsers@-fsanitize-coverage=trace-pc,-fsanitize-coverage=trace-cmp" \
  "//reliability/fuzz:$fuzzer")

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp "$root/bazel-bin/reliability/fuzz/$fuzzer" "$scratch"
mkdir "$scratch/corpus"
corpus=("$scratch/corpus")
[[ ! -f ${1:-} ]] || corpus=()
FUZZ_SEEDS=$scratch/corpus "$scratch/$fuzzer" -seed=1 -max_len=$longest -timeout=120 -reload=0 \
  -verbosity=0 -print_final_stats=1 "$@" "${corpus[@]}"
