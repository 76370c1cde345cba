#!/usr/bin/env bash
# pull-request.sh FOLDER BODY proposes the pins and snapshots in a matrix's folder, if they have changed.
set -euo pipefail

branch=peakrig-nightly
title='Take the nightly pins and snapshots'
paths=()
for path in "$1/images/kernels.yaml" "$1/snapshots"; do
    if [ -n "$(git status --porcelain -- "$path")" ]; then paths+=("$path"); fi
done
if [ ${#paths[@]} = 0 ]; then exit 0; fi

git add -- "${paths[@]}"
git -c user.name='github-actions[bot]' -c user.email='github-actions[bot]@users.noreply.github.com' \
    commit -m "$title" -- "${paths[@]}"
git push --force origin "HEAD:refs/heads/$branch"
open=$(gh pr list --head "$branch" --state open --json number,isCrossRepository \
    --jq 'map(select(.isCrossRepository | not))[0].number // empty')
if [ -n "$open" ]; then
    gh pr edit "$open" --body-file "$2"
else
    gh pr create --head "$branch" --title "$title" --body-file "$2"
fi
