// What each pool did, and a map of its slabs when the report was written.

const SLABS_DRAWN = 512;

function poolsPanel() {
  if (!report.pools.length) return null;
  const key = legend(["live", "In use"], ["reserved", "Free in the pool"]);
  return panel("pools", "Slabs when the report was written", key, report.pools.map(poolSection));
}

function poolSection(pool) {
  const facts = [
    pool.requests && `${formatShare(pool.reuses ?? pool.hits, pool.requests)} of ${counted(pool.requests, "request")} reused memory`,
    counted(pool.driver_allocations, "driver allocation"),
    `${formatSize(pool.peak_reserved_bytes)} reserved at most`,
    pool.idle_bytes && `${formatSize(pool.idle_bytes)} idle`,
    pool.estimated_saved_us > 0 && `an estimated ${pool.most_saved_us
      ? `${formatTime(pool.least_saved_us / 1000)} to ${formatTime(pool.most_saved_us / 1000)}`
      : formatTime(pool.estimated_saved_us / 1000)} saved`,
  ];
  const slabs = [...pool.slabs].sort((a, b) => b.bytes - a.bytes).slice(0, SLABS_DRAWN);
  const omitted = pool.slabs_omitted + pool.slabs.length - slabs.length;
  return html("div", { class: "pool" },
    html("p", {}, html("strong", {}, pool.where), " ", html("span", { class: "muted" }, dotted(...facts))),
    html("div", { class: "slabs" }, slabs.map((slab) => slabElement(slab, slabs[0].bytes))),
    omitted && html("p", { class: "muted" }, `${counted(omitted, "more slab")} not drawn`));
}

function slabElement(slab, largest) {
  const used = sum(slab.used, ([, bytes]) => bytes);
  const describe = (event) => showTooltip(event, `${formatSize(slab.bytes)} slab at ${slab.address}`,
    used ? `${formatSize(used)} in use (${formatShare(used, slab.bytes)})` : "Idle",
    used && `Largest free range ${formatSize(largestGap(slab))}`);
  // One path, in thousandths of the slab. Its stroke keeps a tiny block that pins a slab visible.
  const scale = 1000 / Math.max(1, slab.bytes);
  const blocks = slab.used.map(([offset, bytes]) => `M${offset * scale},0h${bytes * scale}v1h${-bytes * scale}z`);
  return html("figure", { style: { width: cssPercent(slab.bytes / 2.02, largest) }, onmousemove: describe, onmouseleave: hideTooltip },
    svg("svg", { viewBox: "0 0 1000 1", preserveAspectRatio: "none" }, svg("path", { d: blocks.join("") })),
    html("figcaption", {}, formatSize(slab.bytes)));
}

function largestGap(slab) {
  let end = 0;
  let largest = 0;
  for (const [offset, bytes] of [...slab.used].sort((a, b) => a[0] - b[0])) {
    largest = Math.max(largest, offset - end);
    end = offset + bytes;
  }
  return Math.max(largest, slab.bytes - end);
}
