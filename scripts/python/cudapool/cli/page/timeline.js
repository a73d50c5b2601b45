// Memory over time for one space and device: live, reserved and the limit, with what the largest sites
// held throughout each interval stacked inside the live memory.

const CHART = { height: 210, left: 66, right: 12, top: 22, bottom: 24 };

function timelinePanel(total) {
  const steps = total.timeline;
  if (!steps.length) return panel("timeline", "Memory over time", null, emptyNote("This report has no timeline."));
  const highest = steps.reduce((most, step) => Math.max(most, step.live_bytes, step.reserved_bytes), total.peak_bytes);
  // A distant limit would flatten everything else, so it is only named.
  const drawsLimit = total.limit_bytes !== null && total.limit_bytes <= 4 * highest;
  const top = Math.max(1, highest, drawsLimit ? total.limit_bytes : 0);

  const holder = html("div", { class: "chart" });
  new ResizeObserver(() => setChildren(holder, timelineChart(total, top, drawsLimit, holder.clientWidth)))
    .observe(holder);
  const bands = bandsOf(total);
  const key = legend(
    ...bands.map((band) => [band.name, band.label]),
    ["live", bands.length ? "Other live memory" : "Live"],
    steps.some((step) => step.reserved_bytes) && ["reserved", "Reserved from the driver"],
    total.limit_bytes !== null && ["limit", `Limit ${formatSize(total.limit_bytes)}${drawsLimit ? "" : " (off the scale)"}`]);
  return panel("timeline", "Memory over time", key, holder);
}

function bandsOf(total) {
  const times = report.history_times_ms;
  let below = times.map(() => 0);
  return report.history.filter((site) => site.where === total.where).slice(0, 6).map((site, index) => {
    const lead = ownFrames(framesOf(site.stack))[0] ?? NO_STACK;
    const floors = times.map((_, at) => site.floor_bytes[at] ?? 0);
    below = below.map((bytes, at) => bytes + floors[at]);
    return { name: `band${index}`, label: `${lead.name} ${lead.place}`, floors, tops: below };
  });
}

function timelineChart(total, top, drawsLimit, width) {
  const steps = total.timeline;
  const end = Math.max(1, steps.at(-1).time_ms);
  const span = Math.max(1, width - CHART.left - CHART.right);
  const floor = CHART.height - CHART.bottom;
  const x = (ms) => CHART.left + (span * Math.min(ms, end)) / end;
  const y = (bytes) => floor - ((floor - CHART.top) * bytes) / top;
  const level = (name, bytes) => svg("line", { class: name, x1: x(0), x2: x(end), y1: y(bytes), y2: y(bytes) });

  function series(name) {
    const outline = `M${x(steps[0].time_ms)},${floor}` +
      steps.map((step) => `H${x(step.time_ms).toFixed(1)}V${y(step[`${name}_bytes`]).toFixed(1)}`).join("");
    return svg("g", { class: name }, svg("path", { class: "area", d: `${outline}V${floor}Z` }),
      svg("path", { class: "outline", d: outline }));
  }

  const bands = bandsOf(total);
  const times = report.history_times_ms;
  // Each is drawn from the floor, so the highest goes first.
  const stacked = [...bands].reverse().map((band) => svg("path", { class: band.name,
    d: `M${x(0)},${floor}${times.map((ms, at) => `H${x(ms).toFixed(1)}V${y(band.tops[at]).toFixed(1)}`).join("")}H${x(end)}V${floor}Z` }));

  const cursor = svg("line", { class: "cursor", y1: CHART.top, y2: floor, visibility: "hidden" });
  function follow(event) {
    const offset = event.clientX - event.currentTarget.getBoundingClientRect().left;
    const ms = Math.max(0, Math.min(end, ((offset - CHART.left) * end) / span));
    const step = steps.findLast((each) => each.time_ms <= ms) ?? { live_bytes: 0, reserved_bytes: 0 };
    fill(cursor, { x1: x(ms), x2: x(ms), visibility: "visible" }, []);
    showTooltip(event, formatTime(ms), `Live ${formatSize(step.live_bytes)}`,
      step.reserved_bytes && `Reserved ${formatSize(step.reserved_bytes)}`,
      ...bands.map((band) => `${formatSize(band.floors[times.findLastIndex((at) => at <= ms)] ?? 0)} ${band.label}`));
  }
  function leave() {
    cursor.setAttribute("visibility", "hidden");
    hideTooltip();
  }

  const peakX = x(total.peak_time_ms);
  const labelOnLeft = peakX > width / 2;
  const peakText = `peak ${formatSize(total.peak_bytes)} at ${formatTime(total.peak_time_ms)}`;
  return svg("svg", { width, height: CHART.height, role: "img", "aria-label": peakText, onmousemove: follow, onmouseleave: leave },
    ticks(top, 2 ** Math.ceil(Math.log2(Math.max(1, top / 5)))).map((bytes) => [
      level("grid", bytes),
      svg("text", { x: CHART.left - 8, y: y(bytes) + 4, "text-anchor": "end" }, formatSize(bytes))]),
    ticks(end, timeTickStep(end, span / 90)).map((ms) =>
      svg("text", { x: x(ms), y: floor + 17, "text-anchor": x(ms) > width - 30 ? "end" : "middle" }, ms ? formatTime(ms) : "0")),
    series("reserved"), series("live"), stacked,
    drawsLimit && level("limit", total.limit_bytes),
    // The label sits above the plot, where no line can cross it.
    svg("line", { class: "peak", x1: peakX, x2: peakX, y1: 2, y2: y(total.peak_bytes) }),
    svg("circle", { class: "peak", cx: peakX, cy: y(total.peak_bytes), r: 4 }),
    svg("text", { class: "peak", x: peakX + (labelOnLeft ? -9 : 9), y: 12, "text-anchor": labelOnLeft ? "end" : "start" }, peakText),
    cursor);
}

function ticks(end, step) {
  return Array.from({ length: Math.floor(end / step) + 1 }, (_, index) => index * step);
}

// A round number of milliseconds, seconds, minutes or hours.
function timeTickStep(end, mostTicks) {
  const least = Math.max(1, end / Math.max(1, mostTicks));
  const unit = least > 1800e3 ? 3600e3 : least > 20e3 ? 60e3 : 1;
  const decade = unit * 10 ** Math.max(0, Math.floor(Math.log10(least / unit)));
  return decade * ([1, 2, 5].find((factor) => factor * decade >= least) ?? 10);
}
