#!/bin/bash
# The runner as a user meets it: flags, exit statuses, failure lists and the three reports.
set -uo pipefail
unset XML_OUTPUT_FILE TEST_UNDECLARED_OUTPUTS_DIR
dir=$TEST_TMPDIR
status=0

# run STATUS TEXT FLAG...: the runner must exit with STATUS and print TEXT.
run() {
  conformance/report --transport=shm --matrix="$dir/matrix" "${@:3}" >"$dir/log" 2>&1
  local got=$?
  [[ $got == "$1" ]] && grep -qF -- "$2" "$dir/log" && return
  echo "FAIL: ${*:3} gave status $got; expected $1 and '$2'"
  cat "$dir/log"
  status=1
}

holds() { grep -qF -- "$2" "$dir/out/$1" || { echo "FAIL: $1 lacks '$2'"; status=1; }; }

cat >"$dir/matrix" <<'END'
families {
  case {
    name: "good" rule: "<script>&" tag: STANDARD windows { size: "1" }
    steps { call: EPOCH target: "0" steps { call: ACCUMULATE } }
  }
  axes { ranks: [1, 2, 3] }
}
families {
  case {
    name: "bad" rule: "This lock is legal." tag: OSC windows { size: "1" }
    steps { call: LOCK error: ERR_RANK }
  }
}
END
printf %s 'failures { reason: "<b>\"why\"\001" cases: "bad" }' >"$dir/known"
echo 'failures { reason: "stale" cases: ["bad", "good/1-*"] }' >"$dir/stale"
echo 'failures { reason: "racy" cases: "*" intermittent: true }' >"$dir/racy"
echo 'failures { cases: "bad" }' >"$dir/unexplained"
cat "$dir/matrix" - >"$dir/excluding" <<<'exclusions { reason: "One host." transport: "tcp" }'
sed 's/target: "0"/target: "zero"/' "$dir/matrix" >"$dir/mistaken"
printf '#!/bin/sh\nprintf "<img>\\377\\033"; exit 3\n' >"$dir/broken" && chmod +x "$dir/broken"

run 0 good/3-ranks --list
run 0 "3 passed" --filter=-bad
run 0 "1 passed" --filter=good --shard=2/2
run 0 "2 passed, 1 skipped" --filter=good --max_ranks=2
[[ -e /dev/infiniband ]] || run 1 "4 skipped: This host has no RDMA device" --transport=verbs
run 1 "4 skipped: The --budget" --budget=0

run 1 "3 passed, 1 failed" --out="$dir/out"
holds junit.xml 'tests="4" failures="1"'
holds report.json '"verdict":"FAILED"'
holds report.html "&lt;script&gt;&amp;"
holds report.html "expected: ERR_RANK"
holds report.html "--transport=shm --filter=bad/2-ranks"
run 1 "actual:   SUCCESS" --case="$dir/out/cases/bad/2-ranks.textproto"
run 0 "1 passed" --seed=123456789

run 0 "3 passed, 1 known to fail" --failures="$dir/known" --out="$dir/out"
holds junit.xml 'Known failure: &lt;b&gt;&quot;why&quot;?'
run 1 "1 passed unexpectedly" --failures="$dir/stale"
run 0 "3 passed, 1 known to fail" --failures="$dir/racy"
run 1 "4 failed" --failures="$dir/racy" --testee="$dir/broken" --out="$dir/out"
holds report.html '&lt;img&gt;\xff\x1b'
run 1 "4 skipped: One host." --matrix="$dir/excluding" --transport=mine --testee="$dir/broken"

run 2 "unexplained:1: an entry needs a reason" --failures="$dir/unexplained"
run 2 "mistaken:4: in \"zero\"" --matrix="$dir/mistaken"
run 2 "no case matches" --filter=absent
run 2 "'udp' is not" --transport=udp
run 2 "not I/N" --shard=0/2
run 2 "was not found" --mpiexec=no-such-launcher
run 2 "cannot write" --out="$dir/matrix/out"
exit $status
