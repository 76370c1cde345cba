#!/usr/bin/env python3
"""Uses the pages of real runs in headless Chromium, as someone would on the morning after a kernel change.

It needs Playwright, and `chromium` on the PATH or in $CHROMIUM. With --pictures it also saves each state of the page.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import Locator, Page, expect, sync_playwright

ROOT: Path = Path(__file__).resolve().parent.parent
PEAKRIG: list[str] = shlex.split(os.environ.get("PEAKRIG", "cargo --quiet xtask"))
MARKUP: str = "</script><img src=x>"
MATRIX: str = f"""
kernels: {{"6.1": debian:6.1, "6.12": debian:6.12, "7.3": debian:7.3}}
probes:
  series: {{command: "echo same; uname -r | cut -d. -f1"}}
  markup: {{command: "echo '{MARKUP}' | tee /dev/console"}}
  suite: {{command: "echo 1..2; echo ok 1 calm; echo not ok 2 '<a>'", tests: tap}}
  crash: {{command: "echo c > /proc/sysrq-trigger"}}
  absent: {{command: [no-such-program]}}
profiles:
  default: {{kernel: ["6.1", "6.12", "7.3"], probes: [parity, series], include: {{kernel: "7.3", probes: [markup, suite]}}}}
  trouble: {{kernel: "7.3", probes: [crash, absent]}}
"""
CELL: str = "7.3/partition/root/proactive"
LEAD: str = "2 cells changed on 6.12 and 7.3: peer-reset now fails."


def peakrig(status: int, *words: str | Path) -> str:
    done = subprocess.run([*PEAKRIG, *words], cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == status, f"{words} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout


def make_runs(work: Path) -> None:
    """Leaves a run for each state of the page, in a folder of that name."""
    (work / "matrix.yaml").write_text(MATRIX)
    run: list[str | Path] = ["run", "--matrix", work / "matrix.yaml", "--out"]
    peakrig(1, *run, work / "new", "--probe=series")
    peakrig(0, *run, work / "blessed", "--bless")
    peakrig(0, *run, work / "green", "--probe=series")
    # As if yesterday's kernels had been without the bug.
    for snapshot in work.glob("snapshots/parity@*.snap"):
        snapshot.write_text(re.sub(r"(?m)^(peer-reset +)fail( +)fail", r"\1pass\2pass", snapshot.read_text()))
    assert peakrig(1, *run, work / "drift").startswith(LEAD + "\n")
    assert (work / "drift/summary.md").read_text().startswith(f"# {LEAD}\n")
    peakrig(1, *run, work / "kernel-fault", "--profile=trouble", "--probe=crash")
    peakrig(4, *run, work / "error", "--profile=trouble", "--probe=absent")
    peakrig(0, *run, work / "shard", "--probe=series", "--shard=1/3")
    peakrig(4, "merge", work / "shard", "--out", work / "missing")
    peakrig(0, "atlas", "--probe=cgroup-kill", "--probe=cgroup-pids", "--out", work / "atlas")


def square(page: Page, probe: str, cell: str = CELL) -> Locator:
    return page.locator(f'#grid a[data-id="{cell}"][data-probe="{probe}"]')


def the_first_screen_says_what_changed_and_shows_the_grid(page: Page) -> None:
    expect(page.locator("h1")).to_have_text(LEAD)
    expect(page).to_have_title(f"peakrig: {LEAD}")
    expect(page.locator("#findings summary b")).to_have_text(["parity on 6.12 and 7.3: peer-reset now fails"])
    expect(square(page, "parity")).to_be_in_viewport()
    page.locator("#findings summary").click()
    expect(page.locator("#findings .sides .added")).to_contain_text(["fail"])


def a_changed_cell_has_labelled_sides_the_expected_value_and_a_command_to_copy(page: Page) -> None:
    square(page, "parity").click()
    cell = page.locator("dialog")
    expect(cell.locator(".sides th")).to_have_text(["Before: the stored snapshot", re.compile(r"^After: this run, on 7\.3\.")])
    expect(cell.locator(".sides .removed")).to_have_text([re.compile("peer-reset +pass +pass")])
    expect(cell.locator("path.usage")).to_have_count(2)
    expect(cell.locator("circle.ring")).to_have_count(2)
    found, wanted = (cell.locator("tr:has(.wrong)").first.locator("td").nth(column).inner_text() for column in (3, 4))
    amounts = [int(re.sub(r"\D", "", text)) for text in (found, wanted)]
    assert "current usage" in found and "unchanged" in wanted and amounts[0] < amounts[1], (found, wanted)
    assert not re.search(r"\b(null|undefined|NaN)\b", " ".join(cell.locator("td").all_text_contents()))
    cell.get_by_role("button", name="Copy").click()
    expect(cell.get_by_role("button", name="Copied")).to_be_visible()
    page.keyboard.press("Escape")
    page.locator("#text").press("Control+V")
    expect(page.locator("#text")).to_have_value(re.compile(r" probe .*--kernel 7\.3 --swap partition --delegation root"))


def the_keyboard_takes_the_focus_into_a_cell_and_back(page: Page) -> None:
    for keys in (["Escape"], ["Tab", "Enter"]):
        square(page, "series").press("Enter")
        expect(page.locator("#name")).to_be_focused()
        for key in keys:
            page.keyboard.press(key)
        expect(page.locator("dialog")).to_be_hidden()
        expect(square(page, "series")).to_be_focused()


def a_link_works_each_time_and_means_the_same_cell_in_another_run(page: Page) -> None:
    for _ in range(2):
        square(page, "series").click()
        expect(page.locator("#name")).to_have_text(f"series on {CELL}")
        link = page.url
        page.get_by_role("button", name="Close").click()
        expect(page.locator("dialog")).to_be_hidden()
    assert link.endswith(f"#cell={CELL}&probe=series"), link
    page.goto(link.replace("/drift/", "/green/"))
    expect(page.locator("#name")).to_have_text(f"series on {CELL}")
    expect(page.locator("dialog")).to_contain_text("same\n7\n")
    page.goto(link.replace("/drift/", "/error/"))
    expect(page.locator("dialog")).to_contain_text("This run has no such cell.")


def a_filter_is_exact_counted_and_kept_by_back(page: Page) -> None:
    page.locator("#text").fill("6.1")
    for _ in range(2):
        expect(page.locator("#grid thead th:visible")).to_have_text([re.compile("^probe"), "6.1"])
        expect(page.locator("#grid a:visible")).to_have_count(2)
        expect(page.locator("#count")).to_have_text("2 of 8 cells")
        expect(page.locator("#text")).to_have_value("6.1")
        page.goto("about:blank")
        page.go_back()
    page.get_by_role("button", name="Clear").click()
    expect(page.locator("#grid a:visible")).to_have_count(8)
    page.locator("#status").select_option("attention")
    expect(page.locator("#count")).to_have_text("2 of 8 cells")


def on_a_phone_only_tables_scroll_sideways(page: Page) -> None:
    page.set_viewport_size({"width": 390, "height": 800})
    too_wide = """() => [...document.querySelectorAll("html, body *")]
        .filter((it) => it.clientWidth && it.scrollWidth > it.clientWidth + 1 && !it.closest(".scroll, svg"))
        .map((it) => it.outerHTML.slice(0, 80))"""
    page.locator("#findings summary").click()
    expect(page.locator("#findings .command")).to_be_visible()
    assert page.evaluate(too_wide) == []
    square(page, "parity").click()
    page.get_by_text("All steps on memory.peak").click()
    assert page.evaluate(too_wide) == []
    assert page.locator("#grid").evaluate("(it) => it.parentElement.scrollWidth > it.parentElement.clientWidth")


def the_grid_tells_a_probes_outputs_apart(page: Page) -> None:
    expect(page.locator('#grid a[data-probe="series"]')).to_have_text(["✓ exit 0 A“6”", "✓ exit 0 A“6”", "✓ exit 0 B“7”"])


def markup_from_a_guest_stays_text(page: Page) -> None:
    expect(page.locator('[data-draw="suite"] tbody tr')).to_have_text(["<a>✗ fail", "calmpass"])
    square(page, "markup").click()
    expect(page.locator("dialog pre", has_text=MARKUP)).to_have_count(2)
    expect(page.locator("img")).to_have_count(0)


def what_was_opened_before_the_script_ran_is_drawn(page: Page) -> None:
    page.add_init_script('addEventListener("toggle", (event) => event.stopPropagation(), true)')
    page.reload()
    expect(page.locator('[data-draw="suite"] tbody tr')).to_have_count(2)


def each_state_leads_with_its_own_sentence(page: Page) -> None:
    base = page.url
    for state, lead in STATES.items():
        page.goto(base.replace("/drift/", f"/{state}/"))
        expect(page.locator("h1")).to_have_text(re.compile(f"^{lead}$"))
    expect(page.locator("#grid a")).to_have_text([re.compile("exit 0"), "✗ MISSING", "✗ MISSING"])
    page.goto(base.replace("/drift/", "/new/"))
    expect(page.locator("#findings .links")).to_have_text([re.compile(r"^6\.1/\S+ 6\.12/\S+ $"), f"{CELL} "])
    page.locator("#findings summary").last.click()
    expect(page.locator("#findings pre", has_text="same\n7\n")).to_be_visible()


def the_atlas_is_searched_by_a_files_name(page: Page) -> None:
    page.goto(page.url.replace("drift/index", "atlas/atlas"))
    page.locator("#search").fill("cgroup.kill")
    expect(page.locator("summary:visible", has_text=re.compile(" clone-into-after-kill$"))).to_have_count(1)
    expect(page.locator("summary:visible", has_text="cgroup-pids")).to_have_count(0)


STATES: dict[str, str] = {
    "green": "Nothing changed: 3 cells match their snapshots on 6.1, 6.12 and 7.3.",
    "drift": LEAD,
    "new": "3 cells are new on 6.1, 6.12 and 7.3.",
    "blessed": "8 cells are new on 6.1, 6.12 and 7.3; 8 cells were blessed.",
    "kernel-fault": "1 cell had a kernel fault on 7.3: panic.*sysrq.*",
    "error": "1 cell gave no result on 7.3.",
    "missing": "2 cells are missing on 6.12 and 7.3.",
}
CHECKS: list[Callable[[Page], None]] = [
    the_first_screen_says_what_changed_and_shows_the_grid,
    a_changed_cell_has_labelled_sides_the_expected_value_and_a_command_to_copy,
    the_keyboard_takes_the_focus_into_a_cell_and_back,
    a_link_works_each_time_and_means_the_same_cell_in_another_run,
    a_filter_is_exact_counted_and_kept_by_back,
    on_a_phone_only_tables_scroll_sideways,
    the_grid_tells_a_probes_outputs_apart,
    markup_from_a_guest_stays_text,
    what_was_opened_before_the_script_ran_is_drawn,
    each_state_leads_with_its_own_sentence,
    the_atlas_is_searched_by_a_files_name,
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", type=Path, metavar="DIR")
    pictures: Path | None = parser.parse_args().pictures
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        work = Path(name)
        make_runs(work)
        program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])
        expect.set_options(timeout=30_000)
        errors: list[Exception] = []

        def opened(state: str) -> Page:
            page = browser.new_page(viewport={"width": 1280, "height": 720})
            page.on("pageerror", lambda error: errors.append(error))
            page.goto((work / state / "index.html").as_uri())
            return page

        for state in STATES if pictures else []:
            opened(state).screenshot(path=f"{pictures}/{state}.png")
        for check in CHECKS:
            with opened("drift") as page:
                check(page)
            assert not errors, errors
            print("ok", check.__name__.replace("_", " "), flush=True)


if __name__ == "__main__":
    main()
