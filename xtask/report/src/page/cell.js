// What an opened cell or finding shows.

/**
 * @typedef {{file: string, check: string, action: string, descriptor: ?string, garbled: ?string, result: ?string,
 *   expected: ?string, isWrong: boolean, usage: ?number, reading: ?number, wanted: ?number}} Step
 * @typedef {{id: string, core: boolean, memory: ?string, swap: ?string}} Check
 * @typedef {{reasons: string[], checks: number, words: number, numbers: (?number)[][]}} Parity
 * @typedef {{title: string, known: boolean, facts: string[][], steps: string[][], commands: string[]}} Explained
 * @typedef {{name: string, message: string, known: boolean}} FailedTest
 * @typedef {{lines: string[], fault: ?number, cut: ?string}} Log
 * @typedef {{status: string, green: boolean, verdict: ?string, blessed: boolean, hasLines: boolean, headline: ?string,
 *   release: ?string, changes: string[], notes: string[], sides: string[], retried: ?string, reproduce: string,
 *   message: ?number, diff: ?number, snapshot: ?number, kept: ?number, console: ?number, log: ?number,
 *   checks: number[], tests?: number, dump: ?string, parity?: Parity}} Cell Its lone numbers are places in the pool.
 * @typedef {{tasks: string[], cell?: number, bisection?: ?string, heading?: string, command?: ?string}} Finding
 *   Missing cells have the last two.
 */

const MIB = 1 << 20;
const FILES = ["memory.peak", "memory.swap.peak"];
/** @type {Object<string, string>} */
const MEANINGS = { match: "equals its snapshot", ...JSON.parse(byId("meanings").textContent ?? "") };
/** @type {Object<string, string>} */
const PROBES = {
  parity: "Does a write reset memory.swap.peak for one open file alone, as it does memory.peak?",
  surface: "Which cgroup files, controllers and keys does this kernel have?",
};

/** @type {typeof html} */
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @type {(bytes: ?number) => string} */
const amount = (bytes) => bytes?.toLocaleString("en") ?? "";

/** @type {(outcome: ?string) => Child} */
const mark = (outcome) => (outcome === "fail" ? wrong("fail") : outcome ? "✓ pass" : "– not measured");

/**
 * Usage as a line, and each reading as its descriptor's letter.
 * @param {Step[]} steps @returns {Element}
 */
function chart(steps) {
  const [width, height, left, top] = [900, 190, 44, 28];
  const highest = Math.max(MIB, ...steps.flatMap((step) => [step.usage ?? 0, step.descriptor ? (step.reading ?? 0) : 0]));
  /** @type {(index: number) => number} */
  const x = (index) => left + (index / steps.length) * (width - left - 30);
  /** @type {(bytes: number) => number} */
  const y = (bytes) => height - 8 - (bytes / highest) * (height - top - 16);
  const picture = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img" });
  picture.append(svg("title", {}, `${steps[0].file}: usage and readings through the steps`));
  for (let mib = 0; mib * MIB <= highest; mib += Math.ceil(highest / MIB / 4)) {
    picture.append(svg("line", { class: "rule", x1: left, x2: width, y1: y(mib * MIB), y2: y(mib * MIB) }));
    picture.append(svg("text", { x: 0, y: y(mib * MIB) + 3 }, `${mib} MiB`));
  }
  let [path, checks] = ["", 0];
  steps.forEach((step, index) => {
    if (step.check !== steps[index - 1]?.check) {
      const labelY = 9 + (checks++ % 2) * 12;
      picture.append(svg("line", { class: "rule", x1: x(index), x2: x(index), y1: labelY - 8, y2: height - 8 }));
      picture.append(svg("text", { x: x(index) + 2, y: labelY }, step.check));
    }
    if (step.usage === null) return;
    path += `${(steps[index - 1]?.usage ?? null) === null ? `M${x(index)} ` : "V"}${y(step.usage)}H${x(index + 1)}`;
  });
  picture.append(svg("path", { class: "usage", d: path }));
  steps.forEach((step, index) => {
    if (step.reading === null || step.descriptor === null) return;
    const [cx, cy] = [x(index + 0.5), y(step.reading)];
    if (step.isWrong) picture.append(svg("circle", { class: "ring", cx, cy, r: 9 }));
    const tip = svg("title", {}, `${step.action}: ${step.reading}, ${step.result}`);
    picture.append(svg("text", { class: step.isWrong ? "reading wrong" : "reading", x: cx, y: cy }, step.descriptor, tip));
  });
  return picture;
}

/** @param {Step[]} steps @returns {Element} */
function stepTable(steps) {
  /** @type {(bytes: ?number, words: ?string) => string} */
  const both = (bytes, words) => [amount(bytes), words].filter(Boolean).join(" · ");
  const rows = steps.map((step) => {
    const found = step.garbled ?? (both(step.reading, step.result) || (step.expected ? "never ran" : ""));
    return [step.check, step.action, step.isWrong ? wrong(found) : found, both(step.wanted, step.expected), amount(step.usage)];
  });
  return table(["check", "step", "found", "expected", "usage then"], rows);
}

/** @param {Parity} parity @returns {Promise<Element[]>} */
async function peakChecks(parity) {
  /** @type {[Check[], any[][]]} */
  const [checks, words] = await Promise.all([stored(parity.checks), stored(parity.words)]);
  /** @type {Step[]} */
  const steps = words.map(([file, check, action, descriptor, garbled, result, expected, isWrong], index) => {
    const [usage, reading, wanted] = parity.numbers[index];
    return { file, check, action, descriptor, garbled, result, expected, isWrong, usage, reading, wanted };
  });
  const reasons = parity.reasons.map((reason) => html("p", {}, reason));
  if (!steps.length) return reasons;
  const runs = FILES.map((file) => steps.filter((step) => step.file === file)).filter((run) => run.length);
  const rows = checks.map((check) => [check.id + (check.core ? " (core)" : ""), mark(check.memory), mark(check.swap)]);
  const units = "Amounts are bytes. A letter is one open file descriptor, and usage is what the cgroup held at that step.";
  return [
    ...reasons,
    html("div", { class: "beside" },
      html("div", {}, html("h3", {}, "Checks"), table(["check", ...FILES], rows), note("A core check that fails makes the verdict fail.")),
      html("div", {}, ...runs.flatMap((run) => [html("h3", {}, run[0].file), chart(run)]),
        note("The line is usage. Each letter is a descriptor's reading; a ring marks a wrong one."))),
    ...runs.map((run) => folded(`All steps on ${run[0].file}`, note(units), stepTable(run))),
  ];
}

/** @param {Explained} check @param {number} index @returns {Element} */
function explained(check, index) {
  const steps = check.steps.map(([text, state]) => html("li", { class: state }, text));
  const facts = check.facts.flatMap(([label, text]) => [html("dt", {}, label), html("dd", { class: label.toLowerCase() }, text)]);
  const card = folded(check.title, html("dl", {}, ...facts), html("ol", {}, ...steps), ...check.commands.map(command));
  card.className = "card check";
  card.toggleAttribute("open", !check.known && (index < 5 || check.steps.some(([, state]) => state === "failed")));
  return card;
}

/** @param {FailedTest} test @returns {Element} */
function failedTest(test) {
  const card = folded(`${test.name} fails`, test.message ? html("pre", {}, test.message) : note("Its suite gave no message."));
  card.className = "card test";
  card.toggleAttribute("open", !test.known);
  return card;
}

/** @param {string} heading @param {?Log} log @param {boolean} mayOpen @returns {Element[]} */
function logView(heading, log, mayOpen) {
  if (!log) return [];
  const { lines, fault } = log;
  const marked = html("mark", {}, lines.slice(fault ?? 0, (fault ?? 0) + 2).join("\n"));
  const parts = fault === null ? [lines.join("\n")] : [[...lines.slice(0, fault), ""].join("\n"), marked, ["", ...lines.slice(fault + 2)].join("\n")];
  const text = html("pre", { class: "log", tabindex: 0 }, ...parts);
  const view = folded(heading, ...(log.cut ? [note(log.cut)] : []), text);
  view.toggleAttribute("open", mayOpen && fault !== null);
  // It cannot be scrolled until it is laid out.
  const observer = new ResizeObserver(() => {
    if (!text.clientHeight) return;
    text.scrollTop = fault === null ? text.scrollHeight : /** @type {HTMLElement} */ (marked).offsetTop - 40;
    observer.disconnect();
  });
  observer.observe(text);
  return [view];
}

/** @type {(lines: string[]) => Element[]} */
const list = (lines) => (lines.length ? [html("ul", {}, ...lines.map((line) => html("li", {}, line)))] : []);

/** @type {(heading: string, text: ?string) => Element[]} */
const fold = (heading, text) => (text ? [folded(heading, html("pre", {}, text))] : []);

/** What a finding and its cell both show. @param {Cell} cell @returns {Promise<Element[]>} */
async function evidence(cell) {
  const [message, diff, snapshot, kept, log, consoleLog] =
    await Promise.all([cell.message, cell.diff, cell.snapshot, cell.kept, cell.log, cell.console].map(stored));
  /** @type {[Explained[], FailedTest[]]} */
  const [checks, tests] = [await Promise.all(cell.checks.map(stored)), (await stored(cell.tests)) ?? []];
  /** @type {(known: boolean) => Element} */
  const cards = (known) => {
    const box = html("div", {}, ...checks.filter((it) => it.known === known).map(explained));
    for (const test of tests) if (test.known === known) box.append(failedTest(test));
    return box;
  };
  const [news, known] = [cards(false), cards(true)];
  const isFault = cell.status === "kernel-fault";
  // A dying kernel's last words reach only the console.
  const [inLog, inConsole] = [log, consoleLog].map((it) => isFault && typeof it?.fault === "number");
  const logs = [...logView("Kernel log", log, inLog), ...logView("Console log", consoleLog, isFault && !inLog)];
  const change = diff ? beforeAndAfter(diff, cell.sides) : null;
  return [
    ...((inLog || inConsole) && !cell.hasLines ? fold("The trace alone", message) : block("Message", message)),
    ...(isFault ? logs : []),
    ...(cell.dump ? [note(`The guest's memory, for drgn and crash, is beside this page: ${cell.dump}`)] : []),
    news,
    ...block("What the probe had given by then", kept),
    ...(change ? (news.querySelector(".check") ? [folded("The change to the snapshot", change)] : [html("h3", {}, "The change to the snapshot"), change]) : []),
    ...(diff || checks.length || cell.verdict ? fold : block)("What this run gave, as a snapshot", snapshot),
    ...(known.childElementCount ? [html("h3", {}, "Already in the snapshot"), known] : []),
    ...(cell.notes.length ? [html("h3", {}, "Known, and not counted"), ...list(cell.notes)] : []),
    ...fold("The first attempt, which the rig failed", cell.retried),
    ...(isFault ? [] : logs),
    html("h3", {}, "To run it again"),
    command(cell.reproduce),
  ];
}

/** @param {string} id @param {string} probe @param {Cell} cell @returns {Promise<Element[]>} */
async function cellDetails(id, probe, cell) {
  const [swap, delegation, reclaim] = id.split("/").slice(-3);
  /** @type {(name: string, meaning: ?string) => Element} */
  const term = (name, meaning) => html("p", {}, html("b", {}, name), meaning ? html("span", { class: "quiet" }, ` · ${meaning}`) : "");
  return [
    note([PROBES[probe], cell.release && `Linux ${cell.release}.`, `Swap set-up: ${swap}.`, `Who gets the cgroup (delegation): ${delegation}.`,
      `How pages are pushed to swap (reclaim): ${reclaim}.`].filter(Boolean).join(" ")),
    term(cell.status, MEANINGS[cell.status] + (cell.blessed ? `; ${MEANINGS.blessed}` : "")),
    ...(cell.headline ? [term(cell.headline, MEANINGS[cell.verdict ?? ""])] : []),
    ...list(cell.changes),
    ...(await evidence(cell)),
    ...(cell.parity ? await peakChecks(cell.parity) : []),
  ];
}

/** @type {(missing: Finding) => Element[]} */
const shardCommand = (missing) => missing.command
  ? [html("h3", {}, "To run that shard, and then merge again"), command(missing.command)]
  : [note("This run does not record its shards' commands.")];

/** @param {Finding} finding @returns {Promise<Element[]>} */
async function findingDetails({ tasks, cell, bisection, command }) {
  const links = html("p", { class: "links" });
  for (const task of tasks) links.append(cellLink(task, cell === undefined ? task : split(task).cell), " ");
  const cells = tasks.length > 12 ? folded(`All ${tasks.length} cells`, links) : links;
  if (cell === undefined) return [...shardCommand({ tasks, command }), cells];
  const heading = tasks.length > 1 ? "Its cells, of which the first is shown above" : "Its cell";
  return [...block("Since which release", bisection ?? null), ...(await evidence(await stored(cell))), html("h3", {}, heading), cells];
}

