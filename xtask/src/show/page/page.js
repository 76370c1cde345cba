// @ts-check
"use strict";

/**
 * @typedef {{file: string, check: string, action: string, bytes: ?string, result: ?string,
 *   expected: ?string, usage: ?number, descriptor: ?string, reading: ?number}} Step
 * @typedef {{id: string, core: boolean, memory: ?string, swap: ?string}} Check
 * @typedef {{task: string, status: string, headline: ?string, release: ?string, message: ?string,
 *   retried: ?string, diff: ?string, snapshot: ?string, reproduce: string, console: string, log: string,
 *   reasons: ?string[], checks: ?Check[], steps: ?any[][]}} Cell
 * @typedef {Node | string} Child
 */

const MIB = 1 << 20;

/**
 * Strings become text nodes, so nothing from a guest is ever parsed as markup.
 * @param {Element} node @param {Object<string, string | number>} attributes @param {Child[]} children
 * @returns {Element}
 */
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  node.append(...children);
  return node;
}

/** @type {(tag: string, attributes: Object<string, string | number>, ...children: Child[]) => Element} */
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

/** @type {typeof html} */
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {string} text @returns {Element[]} */
function diffLines(text) {
  /** @type {(line: string) => string} */
  const kind = (line) => (line.startsWith("+") ? "added" : /^-(?!-- )/.test(line) ? "removed" : "");
  return text.split("\n").map((line) => html("span", { class: kind(line) }, line + "\n"));
}

/** @param {string[]} headings @param {Child[][]} rows @returns {Element} */
function table(headings, rows) {
  const head = html("tr", {}, ...headings.map((heading) => html("th", { scope: "col" }, heading)));
  const body = rows.map((row) => html("tr", {}, ...row.map((value) => html("td", {}, value))));
  return html("table", {}, html("thead", {}, head), html("tbody", {}, ...body));
}

/** @param {?string} outcome @returns {Child} */
function mark(outcome) {
  return outcome === "fail" ? html("span", { class: "wrong" }, "✗ fail") : outcome ? "✓ pass" : "– not measured";
}

/**
 * Usage as a line, and each reading as its descriptor's letter.
 * @param {Step[]} steps @returns {Element}
 */
function chart(steps) {
  const [width, height, left, top] = [900, 190, 44, 28];
  const highest = Math.max(MIB, ...steps.flatMap((step) => [step.usage ?? 0, step.reading ?? 0]));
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
    if (step.reading === null) return;
    const [cx, cy] = [x(index + 0.5), y(step.reading)];
    if (step.expected) picture.append(svg("circle", { class: "ring", cx, cy, r: 9 }));
    const tip = svg("title", {}, `${step.action}: ${step.reading}, ${step.result}`);
    picture.append(svg("text", { class: step.expected ? "reading wrong" : "reading", x: cx, y: cy }, step.descriptor ?? "", tip));
  });
  return picture;
}

/** @param {Step[]} steps @returns {Element} */
function stepTable(steps) {
  /** @type {(step: Step) => Child} */
  const result = (step) =>
    step.expected ? html("span", { class: "wrong" }, `✗ ${step.result}; expected: ${step.expected}`) : (step.result ?? "");
  const rows = steps.map((step) => [step.check, step.action, step.bytes ?? "", String(step.usage ?? "–"), result(step)]);
  return table(["check", "step", "bytes read", "usage", "result"], rows);
}

/** @param {Cell} cell @returns {Element[]} */
function measurements(cell) {
  /** @type {Step[]} */
  const steps = (cell.steps ?? []).map(([file, check, action, bytes, result, expected, usage, descriptor, reading]) =>
    ({ file, check, action, bytes, result, expected, usage, descriptor, reading }));
  if (!cell.checks) return [];
  const files = ["memory.peak", "memory.swap.peak"];
  const runs = files.map((file) => steps.filter((step) => step.file === file)).filter((run) => run.length);
  const rows = cell.checks.map((check) => [check.id + (check.core ? " (core)" : ""), mark(check.memory), mark(check.swap)]);
  const legend = html("p", { class: "quiet" }, "The line is usage. Each letter is a descriptor's reading; a ring marks a wrong one.");
  const charts = html("div", {}, ...runs.flatMap((run) => [html("h3", {}, run[0].file), chart(run)]), runs.length ? legend : "");
  return [
    html("div", { class: "beside" }, html("div", {}, html("h3", {}, "Checks"), table(["check", ...files], rows)), charts),
    ...runs.map((run) => html("details", {}, html("summary", {}, `Steps on ${run[0].file}`), stepTable(run))),
  ];
}

/** @returns {void} */
function showCell() {
  const data = document.getElementById(location.hash.replace("#cell-", "data-"));
  const section = document.getElementById("cell");
  if (!data || !section) return;
  /** @type {Cell} */
  const cell = JSON.parse(data.textContent ?? "");
  /** @type {(heading: string, text: ?string, open: boolean) => Element[]} */
  const fold = (heading, text, open) =>
    text ? [html("details", open ? { open: "" } : {}, html("summary", {}, heading), html("pre", {}, ...(heading === "Diff" ? diffLines(text) : [text])))] : [];
  section.replaceChildren(
    html("h2", {}, cell.task),
    html("p", {}, [cell.status, cell.headline, cell.release].filter(Boolean).join(" · ")),
    ...(cell.reasons ?? []).map((reason) => html("p", {}, reason)),
    html("pre", {}, cell.reproduce),
    ...fold("Message", cell.message, true),
    ...fold("Diff", cell.diff, true),
    ...measurements(cell),
    ...fold("Snapshot as measured", cell.snapshot, !cell.checks),
    ...fold("The first attempt, which the rig failed", cell.retried, false),
    ...fold("Kernel log", cell.log, false),
    ...fold("Console log", cell.console || "(empty)", false),
  );
  for (const link of document.querySelectorAll("#grid a")) link.toggleAttribute("aria-current", link.getAttribute("href") === location.hash);
  section.scrollIntoView();
}

/** @returns {void} */
function filter() {
  const [text, status] = ["text", "status"].map((id) => /** @type {HTMLInputElement} */ (document.getElementById(id)).value.trim());
  for (const link of document.querySelectorAll("#grid a")) {
    const wanted = !status || link.getAttribute("data-status") === status || link.classList.contains(status);
    link.toggleAttribute("hidden", !(wanted && link.getAttribute("title")?.includes(text)));
  }
  for (const row of document.querySelectorAll("#grid tbody tr")) row.toggleAttribute("hidden", !row.querySelector("a:not([hidden])"));
}

for (const block of document.querySelectorAll("pre.diff")) block.replaceChildren(...diffLines(block.textContent ?? ""));
addEventListener("input", filter);
addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", showCell);
showCell();
