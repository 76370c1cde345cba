#!/usr/bin/env bash
# body.sh RESULTS [PINS] prints a run's summary and the moved pins, for a job's summary or a pull request.
set -euo pipefail

# Prints the whole lines within a file's first BYTES.
at_most() {
    if [ "$(wc -c < "$2")" -le "$1" ]; then cat "$2"; else head -c "$1" "$2" | sed '$d'; fi
}

# GitHub takes 65,536 characters in a pull request's body. The summary comes last, since a cut may
# leave one of its code blocks open.
run=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID
printf 'The artifacts of [this run](%s) have the page, and all that is cut short here.\n\n' "$run"
if [ -s "${2:-}" ]; then
    at_most 1500 "$2" | sed 's/^/    /'
    echo
fi
at_most 57000 "$1/summary.md"
