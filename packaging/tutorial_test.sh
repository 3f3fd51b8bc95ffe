#!/bin/bash
# Follows docs/tutorial.md to the letter, in a copy of the checkout.
set -euo pipefail
# shellcheck source=packaging/testing.sh
source "$(dirname "${BASH_SOURCE[0]}")/testing.sh"

snapshot "$work/osc"
python3 -B "$checkout/packaging/follow_page.py" "$checkout/docs/tutorial.md" >"$work/tutorial.sh"
cd "$work/osc"
bash "$work/tutorial.sh" </dev/null
