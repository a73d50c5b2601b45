// All that the process held on one GPU, as the driver counts it.

const PART_NAMES = {
  blocks: "Blocks", pool: "Spare in the pool", driver_pools: "Spare in the driver's pools", graph_memory: "Graph memory",
  context: "Context", kernel_stacks: "Kernel stacks", kernel_heap: "Kernel heap", modules: "Modules", streams: "Streams",
  graphs: "Graphs", rounding: "Rounding of blocks", driver_spare: "Left from ended objects",
  imports: "Imports that their owner freed", unexplained: "Unexplained",
};

function footprintPanel(footprint) {
  const rows = new Map();
  for (const [key, moment] of [["peak", footprint], ["end", footprint.end]]) {
    for (const part of [...moment.parts, { name: "unexplained", bytes: moment.unexplained_bytes, stack: [] }]) {
      if (part.bytes) rows.set(part.name, { peak: 0, end: 0, ...part, ...rows.get(part.name), [key]: part.bytes });
    }
  }
  const row = (part) => {
    const lead = framesOf(part.stack)[0];
    return html("tr", {},
      html("td", { class: "number size" }, html("i", { style: { width: cssPercent(part.peak, footprint.bytes) } }),
        html("span", {}, formatSize(part.peak))),
      html("td", { class: "number" }, formatSize(part.end)),
      html("td", {}, Object.hasOwn(PART_NAMES, part.name) ? PART_NAMES[part.name] : part.name,
        part.estimated && html("span", { class: "chip" }, "estimated")),
      html("td", { class: "site" }, lead && html("code", {}, `${lead.name} ${lead.place}`)));
  };
  const basis = footprint.driver_bytes === null ? "at least; NVML gave no total" : "as nvidia-smi counts it";
  return panel(`footprint-${footprint.device}`, `${footprint.where} in all: ${formatSize(footprint.bytes)} at the peak`,
    html("span", { class: "muted" }, basis),
    html("table", {},
      html("thead", {}, html("tr", {}, ["Peak", "End", "Part", "Mostly from"].map((title, index) =>
        html("th", { class: index < 2 ? "number" : "" }, title)))),
      html("tbody", {}, [...rows.values()].sort((a, b) => b.peak - a.peak).map(row))));
}
