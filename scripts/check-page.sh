#!/bin/sh
# Opens a run's page in headless Chromium, and checks what its script builds: a cell's details, the
# filters, and that markup from a guest stays text.
set -eu
cd "$(dirname "$0")/.."
peakrig=${PEAKRIG:-cargo --quiet xtask}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cat > "$work/matrix.yaml" <<'END'
kernels: {k: debian:6.12}
profiles: {default: {probes: [parity, markup]}}
probes: {markup: {command: "echo '</script><img src=x>' | tee /dev/console"}}
END
$peakrig run --matrix "$work/matrix.yaml" --out "$work" > /dev/null || [ $? = 1 ]

as_root=$([ "$(id -u)" != 0 ] || echo yes)

# Prints the page's elements, without its scripts, after opening FRAGMENT and running SCRIPT.
dom() {
    { cat "$work/index.html"; echo "<script>$2; document.querySelectorAll('script').forEach((node) => node.remove())</script>"; } > "$work/test.html"
    "${CHROMIUM:-chromium}" --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
        --disable-component-update --disable-sync --user-data-dir="$work/profile" ${as_root:+--no-sandbox} \
        --dump-dom "file://$work/test.html$1" 2> /dev/null
}

# Fails unless the page in $page holds TEXT exactly COUNT times.
has() {
    found=$(printf '%s' "$page" | grep -oF -- "$2" | wc -l)
    [ "$found" = "$1" ] || { echo "check-page: expected '$2' $1 times, found it $found times" >&2; exit 1; }
}

page=$(dom '#cell-0' '')
has 2 '<path class="usage"'
has 2 '<circle class="ring"'
has 22 '✓ pass'
has 1 'Steps on memory.swap.peak'
page=$(dom '#cell-1' '')
has 0 '<img'
has 2 '&lt;/script&gt;&lt;img src=x&gt;'
page=$(dom '' "document.getElementById('text').value = 'markup'; dispatchEvent(new Event('input'))")
has 1 '<tr hidden'

# The atlas of the checkout's own snapshots, searched by a file's name.
$peakrig atlas --probe cgroup-kill --probe cgroup-pids --out "$work" 2> /dev/null
mv "$work/atlas.html" "$work/index.html"
page=$(dom '' "document.getElementById('search').value = 'cgroup.kill'; dispatchEvent(new Event('input'));
    document.querySelectorAll('[hidden]').forEach((node) => node.remove())")
has 1 '</span> clone-into-after-kill</summary>'
has 0 '>cgroup-pids</span>'
echo "the pages work"
