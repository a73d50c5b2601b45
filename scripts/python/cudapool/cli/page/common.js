// The report, number formats and small building blocks. Names from the report only ever become
// text nodes or attribute values, never markup.
"use strict";

const report = JSON.parse(document.getElementById("report").textContent);
const leakWord = ["signal", "request", "unseen"].includes(report.ended_by) ? "still live" : "leaked";
const NO_STACK = { name: "(no stack)", place: "" };

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(node.style, value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child) node.append(child);
  }
  return node;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function setChildren(node, ...children) {
  node.replaceChildren();
  fill(node, {}, children);
}

function formatSize(bytes) {
  if (bytes < 1024) return bytes ? `${Math.round(bytes)} B` : "0";
  const units = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let value = bytes / 1024;
  let unit = 0;
  for (; value >= 1023.5 && unit < units.length - 1; unit++) value /= 1024;
  return `${value.toFixed(value < 9.995 ? 2 : value < 99.95 ? 1 : 0)} ${units[unit]}`;
}

function formatTime(ms) {
  const units = [[7200e3, 3600e3, "h"], [120e3, 60e3, "min"], [1e3, 1e3, "s"], [-Infinity, 1, "ms"]];
  const [, scale, name] = units.find(([from]) => ms >= from);
  return `${Number((ms / scale).toPrecision(3))} ${name}`;
}

const formatCount = (count) => count.toLocaleString("en-US");
const counted = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
const dotted = (...parts) => parts.filter(Boolean).join(" · ");
const sum = (items, valueOf) => items.reduce((total, item) => total + valueOf(item), 0);
const cssPercent = (part, whole) => `${whole ? Math.min(100, (100 * part) / whole) : 0}%`;

// Never rounds a part up to the whole or down to nothing.
function formatShare(part, whole) {
  if (!part || !whole) return "0%";
  if (part >= whole) return "100%";
  const percent = (100 * part) / whole;
  return percent < 0.1 ? "<0.1%" : `${Math.min(percent, 99.9).toFixed(1)}%`;
}

const framesOf = (stack) => stack.map((index) => report.frames[index]);

// The frames in the user's code, or all of them if there are none.
function ownFrames(frames) {
  const own = frames.filter((frame) => !frame.folded);
  return own.length ? own : frames;
}

function stackList(stack) {
  const item = (frame) =>
    html("li", { class: frame.folded ? "muted" : "", title: frame.function ?? "" },
      html("span", {}, frame.name),
      html("span", { class: "muted" },
        frame.file ? frame.file + (frame.line ? `:${frame.line}` : "") : frame.module));
  return html("ol", { class: "stack" }, (stack.length ? framesOf(stack) : [NO_STACK]).map(item));
}

function panel(id, title, controls, ...body) {
  return html("section", { id, class: "panel" },
    html("header", {}, html("h2", {}, title), controls), body);
}

const emptyNote = (text) => html("p", { class: "empty" }, text);

// A row of buttons of which one is pressed. Calls choose at once with the first choice's value.
function tabs(choices, choose) {
  const buttons = choices.map(([label], index) =>
    html("button", { type: "button", onclick: () => press(index) }, label));
  function press(chosen) {
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", index === chosen));
    choose(choices[chosen][1]);
  }
  press(0);
  return html("div", { class: "tabs", role: "group" }, buttons);
}

function legend(...entries) {
  return html("div", { class: "legend" }, entries.filter(Boolean).map(([swatch, label]) =>
    html("span", {}, html("i", { class: swatch }), label)));
}

// columns holds [title, row => text, isNumber].
function plainTable(columns, rows) {
  const cell = (tag, text, isNumber) => html(tag, { class: isNumber ? "number" : "" }, text);
  return html("table", {},
    html("thead", {}, html("tr", {}, columns.map(([title, , isNumber]) => cell("th", title, isNumber)))),
    html("tbody", {}, rows.map((row) =>
      html("tr", {}, columns.map(([, textOf, isNumber]) => cell("td", textOf(row), isNumber))))));
}

const tooltip = document.getElementById("tooltip");

function showTooltip(event, title, ...lines) {
  setChildren(tooltip, html("strong", {}, title), lines.map((line) => line && html("div", {}, line)));
  tooltip.hidden = false;
  const beside = (at, extent, room) => `${at + 14 + extent < room ? at + 14 : Math.max(0, at - 14 - extent)}px`;
  tooltip.style.left = beside(event.clientX, tooltip.offsetWidth, innerWidth);
  tooltip.style.top = beside(event.clientY, tooltip.offsetHeight, innerHeight);
}

function hideTooltip() {
  tooltip.hidden = true;
}
