// A flame graph of the peak or the leaks, callers above callees. A click zooms in.

const FLAME_ROW_PIXELS = 23;
const FLAME_NARROWEST_SHARE = 0.001;

function flamePanel(total) {
  const body = html("div");
  const sitesIn = (list) => (list === "tensors" ? report.tensors.peak : report[list]).filter((site) => site.where === total.where);
  const unfold = html("input", { type: "checkbox", onchange: () => draw() });
  let list;

  function draw() {
    const title = `${total.where}, ${{ tensors: "tensors at their peak", peak: "at the peak", leaks: leakWord }[list]}`;
    const root = flameTree(title, sitesIn(list), unfold.checked);
    if (root.bytes) zoomTo(root, root);
    else setChildren(body, emptyNote(`${title}: nothing of known size.`));
  }

  function zoomTo(node, root) {
    hideTooltip();
    setChildren(body, flameGraph(node, root, list, (next) => zoomTo(next, root)));
  }

  const tensors = sitesIn("tensors").length ? [["Tensors", "tensors"]] : [];
  const choice = tabs([...tensors, ["Peak", "peak"], ["Leaks", "leaks"]], (chosen) => {
    list = chosen;
    draw();
  });
  return panel("flame", "Who held it", [html("label", {}, unfold, "Library frames"), choice], body);
}

function flameTree(title, sites, showsFolded) {
  const newNode = (frame, parent) => ({ frame, parent, bytes: 0, blocks: 0, children: new Map() });
  const root = newNode({ name: title, place: "", structural: true }, null);
  for (const site of sites) {
    const frames = showsFolded ? framesOf(site.stack) : ownFrames(framesOf(site.stack));
    const scopes = site.scope?.split("/").map((name) => ({ name, place: "scope", structural: true })) ?? [];
    let node = root;
    const add = () => {
      node.bytes += site.bytes;
      node.blocks += site.blocks;
    };
    add();
    for (const frame of [...scopes, ...(frames.length ? frames.reverse() : [NO_STACK])]) {
      const key = `${frame.name}\n${frame.place}`;
      if (!node.children.has(key)) node.children.set(key, newNode(frame, node));
      node = node.children.get(key);
      add();
    }
  }
  return root;
}

function flameGraph(focus, root, list, zoomTo) {
  const boxes = [];
  let rows = 0;

  function addBox(node, row, left, width, isAncestor) {
    const { frame } = node;
    const describe = (event) => showTooltip(event, frame.function ?? frame.name, frame.place,
      `${formatSize(node.bytes)} in ${counted(node.blocks, "block")}, ${formatShare(node.bytes, root.bytes)}`);
    const style = { top: `${row * FLAME_ROW_PIXELS}px`, left: `${100 * left}%`, width: `${100 * width}%` };
    if (!frame.folded && !frame.structural) style.backgroundColor = flameColour(frame.name, list);
    rows = Math.max(rows, row + 1);
    boxes.push(html("button",
      { type: "button", class: isAncestor ? "ancestor" : "", style, onclick: () => zoomTo(node), onmousemove: describe, onmouseleave: hideTooltip },
      width > 0.02 && [html("b", {}, frame.name), " ", html("span", {}, dotted(formatSize(node.bytes), frame.place))]));
  }

  const ancestors = [];
  for (let node = focus.parent; node; node = node.parent) ancestors.push(node);
  ancestors.reverse().forEach((node, row) => addBox(node, row, 0, 1, true));

  const pending = [[focus, ancestors.length, 0]];
  while (pending.length) {
    const [node, row, start] = pending.pop();
    addBox(node, row, start / focus.bytes, node.bytes / focus.bytes, false);
    let offset = start;
    for (const child of [...node.children.values()].sort((a, b) => b.bytes - a.bytes)) {
      if (child.bytes / focus.bytes >= FLAME_NARROWEST_SHARE) pending.push([child, row + 1, offset]);
      offset += child.bytes;
    }
  }
  return html("div", { class: "flame", style: { height: `${rows * FLAME_ROW_PIXELS}px` } }, boxes);
}

// A function keeps its shade wherever it appears: cool for the peak, warm for leaks.
function flameColour(name, list) {
  let hash = 0;
  for (const character of name) hash = (hash * 31 + character.codePointAt(0)) % 9973;
  const hue = list !== "leaks" ? 165 + (hash % 65) : hash % 40;
  return `hsl(${hue} var(--flame-saturation) var(--flame-lightness))`;
}
