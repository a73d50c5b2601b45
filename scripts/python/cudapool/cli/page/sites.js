// The table of allocation sites on every device: sortable, searchable, each row opening its stack.

const SITES_PER_PAGE = 25;

const SITE_COLUMNS = [
  { title: "Size", isNumber: true, keyOf: (row) => row.site.bytes },
  { title: "Blocks", isNumber: true, keyOf: (row) => row.site.blocks },
  { title: "Site", keyOf: (row) => row.lead.name },
  { title: "Source", keyOf: (row) => row.lead.place },
  { title: "Memory", keyOf: (row) => row.memory },
];

function sitesPanel() {
  const lists = [
    ["Leaks", report.leaks], ["Growing", report.growth], ["Tensors at their peak", report.tensors.peak],
    ["Live tensors", report.tensors.live], ["Peak", report.peak], ["Short-lived", report.churn],
    ["Kept by libraries", report.kept], ["Suppressed", report.suppressed], ["Objects", report.objects],
  ].filter(([, sites]) => sites.length);
  if (!lists.length) return null;

  const view = { rows: [], column: SITE_COLUMNS[0], descending: true, shown: SITES_PER_PAGE };
  const body = html("tbody");
  const footer = html("footer");
  const search = html("input", { type: "search", placeholder: "Filter by function or file", "aria-label": "Filter", oninput: () => draw() });
  const headings = SITE_COLUMNS.map((column) =>
    html("th", { class: column.isNumber ? "number" : "" },
      html("button", { type: "button", onclick: () => sortBy(column) }, column.title)));

  function sortBy(column) {
    view.descending = column === view.column ? !view.descending : Boolean(column.isNumber);
    view.column = column;
    draw();
  }

  function showMore() {
    view.shown *= 4;
    draw();
  }

  function draw() {
    const { column, descending } = view;
    const collator = new Intl.Collator("en", { numeric: true });
    const order = column.isNumber ? (a, b) => a - b : collator.compare;
    const wanted = search.value.trim().toLowerCase();
    const rows = view.rows
      .filter((row) => !wanted || searchText(row).includes(wanted))
      .sort((a, b) => (descending ? -1 : 1) * order(column.keyOf(a), column.keyOf(b)));
    const largest = rows.reduce((most, row) => Math.max(most, row.site.bytes), 0);
    headings.forEach((heading, index) => heading.setAttribute("aria-sort",
      SITE_COLUMNS[index] !== column ? "none" : descending ? "descending" : "ascending"));
    setChildren(body, rows.slice(0, view.shown).map((row) => siteRowElement(row, largest)));
    setChildren(footer, `${counted(rows.length, "site")}, ${formatSize(sum(rows, (row) => row.site.bytes))}`,
      rows.length > view.shown && html("button", { type: "button", onclick: showMore }, "Show more"));
  }

  const choice = tabs(lists, (sites) => {
    view.rows = sites.map(siteRow);
    view.shown = SITES_PER_PAGE;
    draw();
  });
  return panel("sites", "Sites", [search, choice],
    html("table", {}, html("thead", {}, html("tr", {}, headings)), body), footer);
}

function siteRow(site) {
  const frames = framesOf(site.stack);
  const lead = ownFrames(frames)[0] ?? NO_STACK;
  const through = frames[frames.indexOf(lead) - 1];
  const notes = [
    through && `through ${through.name}`,
    site.scope && `scope ${site.scope}`,
    site.bytes_per_second && `${formatSize(site.bytes_per_second)} a second`,
    site.handle_of && `${site.handle_of} handles`,
    site.segment && "a segment of the cache",
    site.owner && `kept by ${site.owner}`,
    site.pattern && `matches ${site.pattern}`,
    site.released_by_reset && "released only by its context's end",
  ].filter(Boolean);
  const memory = site.kind === site.space || site.kind === "device" ? site.where : `${site.where} ${site.kind}`;
  return { site, frames, lead, notes, memory };
}

function searchText(row) {
  row.searchText ??= [row.memory, row.site.library, ...row.notes,
    ...row.frames.flatMap((frame) => [frame.name, frame.function, frame.file, frame.place])].join("\n").toLowerCase();
  return row.searchText;
}

function siteRowElement({ site, lead, notes, memory }, largest) {
  const summary = html("summary", {}, html("code", {}, lead.name), notes.map((note) => html("span", { class: "chip" }, note)));
  const details = html("details", {}, summary);
  details.addEventListener("toggle", () => details.append(stackList(site.stack)), { once: true });
  return html("tr", {},
    html("td", { class: "number size" },
      html("i", { style: { width: cssPercent(site.bytes, largest) } }),
      html("span", {}, site.size_unknown && !site.bytes ? "unknown" : formatSize(site.bytes))),
    html("td", { class: "number" }, formatCount(site.blocks)),
    html("td", { class: "site" }, details),
    html("td", { class: "source" }, html("code", {}, lead.place)),
    html("td", { class: "memory" }, memory));
}
