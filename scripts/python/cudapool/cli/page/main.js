// Lays out the page: the verdict first, then the evidence.

const SPACE_ORDER = ["gpu", "managed", "pinned", "gl"];
const BLOCK_KINDS = ["device", "async", "vmm", "array", "managed", "pinned", "gl"];

function verdict() {
  const leaks = report.leaked_blocks || report.leaked_bytes;
  const grown = sum(report.growth, (site) => site.bytes);
  const noun = report.leaks.some((site) => site.handle_of || !BLOCK_KINDS.includes(site.kind)) ? "object" : "block";
  const text = leaks
    ? `${counted(report.leaked_blocks, noun)} ${leakWord}${report.leaked_bytes ? `, ${formatSize(report.leaked_bytes)}` : ""}`
    : !report.is_checked ? "Not checked" : grown ? "Nothing left" : "No leaks";
  return html("header", { class: "verdict" },
    html("h1", { class: leaks || grown || report.error_count || !report.is_checked ? "bad" : "good" },
      text, leaks && !report.is_checked && "; the rest not checked",
      grown && `; ${counted(report.growth.length, "site")} kept growing, by ${formatSize(grown)}`,
      report.error_count && `; ${counted(report.error_count, "error")}`),
    html("p", { class: "muted" }, report.process,
      report.duration_ms && ` · ${formatTime(report.duration_ms)}`, ` · cudapool ${report.version}`));
}

function notices() {
  const notice = (name) => (text) => html("p", { class: `notice ${name}` }, text);
  return [
    report.caveats.map((text) => `The program ${text}.`).map(notice("warning")),
    report.warnings.map(notice("warning")),
    report.advice.map(notice("advice")),
  ];
}

function errorsPanel() {
  if (!report.error_count) return null;
  const titledStack = (title, stack) => stack.length && [html("h3", {}, title), stackList(stack)];
  const entry = (error) => {
    const lead = ownFrames(framesOf(error.stack))[0];
    const facts = [error.bytes && formatSize(error.bytes), error.address !== "0x0" && error.address, error.cause,
      error.times > 1 && `${formatCount(error.times)} times`];
    return html("details", {},
      html("summary", {}, html("strong", { class: "bad" }, error.type.replaceAll("_", " ")), " ",
        lead && html("code", {}, `${lead.name} ${lead.place}`), " ",
        html("span", { class: "muted" }, dotted(...facts))),
      stackList(error.stack), titledStack("Allocated at", error.allocated_at), titledStack("Freed at", error.freed_at));
  };
  return panel("errors", "Errors", null, report.errors.map(entry),
    report.errors_omitted && html("p", { class: "muted" }, `${formatCount(report.errors_omitted)} more not recorded`));
}

// A card for each space and device. The pressed one is the subject of the two charts.
function spaceViews() {
  const place = (total) => (SPACE_ORDER.includes(total.space) ? SPACE_ORDER.indexOf(total.space) : SPACE_ORDER.length);
  const totals = [...report.totals].sort((a, b) => place(a) - place(b) || a.device - b.device);
  if (!totals.length) return emptyNote("The program allocated no CUDA memory.");
  const card = (total) => {
    const leaks = report.leaks.filter((site) => site.where === total.where);
    const leaked = sum(leaks, (site) => site.bytes);
    return [
      html("span", { class: "muted" }, `${total.where} peak`),
      html("strong", {}, formatSize(total.peak_bytes),
        total.capacity_bytes && html("small", { class: "muted" }, ` of ${formatSize(total.capacity_bytes)}`)),
      html("span", { class: "muted" }, counted(total.allocations, "allocation"),
        leaks.length && [" · ", html("span", { class: "bad" },
          `${leaked ? formatSize(leaked) : counted(sum(leaks, (site) => site.blocks), "block")} ${leakWord}`)]),
    ];
  };
  const charts = html("div");
  const cards = tabs(totals.map((total) => [card(total), total]),
    (total) => setChildren(charts, timelinePanel(total), flamePanel(total)));
  cards.className = "cards";
  return [cards, charts];
}

function detailPanels() {
  const size = (title, key) => [title, (row) => formatSize(row[key]), true];
  const count = (title, key) => [title, (row) => formatCount(row[key]), true];
  const text = (title, key) => [title, (row) => row[key]];
  const listing = (id, title, columns, rows) => rows.length && panel(id, title, null, plainTable(columns, rows));
  return html("div", { class: "columns" },
    listing("kinds", "Kinds of memory", [text("Kind", "kind"), text("Memory", "where"), size("Peak", "peak_bytes"),
      size("Live", "live_bytes"), count("Allocations", "allocations"), count("Frees", "frees")], report.memory),
    listing("caches", "Caches", [text("Framework", "framework"), text("Memory", "where"), size("Reserved at most", "peak_reserved_bytes"),
      ["Tensors at most", (row) => (row.seen ? formatSize(row.peak_bytes) : "not seen"), true],
      ["Spare at the end", (row) => (row.seen ? formatSize(Math.max(0, row.reserved_bytes - row.live_bytes)) : ""), true]],
    report.tensors.caches),
    listing("libraries", "Peak by library", [["Library", (row) => row.library ?? "(unknown)"], text("Memory", "where"),
      size("Held", "bytes")], report.peak_by_library),
    listing("arenas", report.arenas_omitted ? `Arenas (${formatCount(report.arenas_omitted)} more not listed)` : "Arenas",
      [text("Name", "name"), text("Memory", "where"), size("Peak", "peak_bytes"),
      size("Capacity", "capacity_bytes")], report.arenas));
}

function optionsPanel() {
  const rows = Object.entries(report.options).map(([name, value]) =>
    html("div", {}, html("dt", { class: "muted" }, name), html("dd", {}, value)));
  return rows.length && panel("options", "Options", null, html("dl", {}, rows));
}

document.title = `cudapool: ${report.process}`;
setChildren(document.getElementById("page"),
  verdict(), notices(), errorsPanel(), spaceViews(), report.footprint.map(footprintPanel), sitesPanel(),
  poolsPanel(), detailPanels(), optionsPanel());
