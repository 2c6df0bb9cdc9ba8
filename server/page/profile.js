// A trace from `dealias profile`, as a tree of modules in which each is as wide as its time. The
// file is read here, and does not go to the daemon.

// Of the module that is shown whole. A narrower block could not be seen.
const SMALLEST_DRAWN = 0.001;

async function isProfile(file) {
  const start = await file.slice(0, 200).text().catch(() => "");
  return /^\s*\{\s*"otherData"\s*:\s*\{\s*"dealias_profile"/.test(start);
}

const formatTime = (us) => (us < 1000 ? `${us.toFixed(0)} µs` : `${(us / 1000).toFixed(2)} ms`);

function childOf(parent, key, fields) {
  if (!parent.children.has(key)) {
    parent.children.set(key, { ...fields, parent, us: 0, children: new Map(), sources: new Set() });
  }
  return parent.children.get(key);
}

// Its leaves are the kinds of operator in each module.
function treeOf({ otherData: { method, microseconds }, traceEvents }) {
  const root = { name: method, path: method, us: microseconds, children: new Map() };
  for (const { name, args } of traceEvents.filter(({ cat }) => cat === "operator")) {
    const parts = args.module ? args.module.split(".") : [];
    let node = root;
    for (const [i, part] of parts.entries()) {
      node = childOf(node, `module ${part}`, { name: part, path: parts.slice(0, i + 1).join(".") });
      node.us += args.us;
    }
    const kind = args.outside ? "slow" : "operator";
    node = childOf(node, name, { name, path: `${name} in ${node.path}`, kind, why: args.outside });
    node.us += args.us;
    if (args.source) node.sources.add(args.source);
  }
  return root;
}

function describeTime(node, root) {
  const time = `${formatTime(node.us)}, ${((100 * node.us) / (root.us || 1)).toFixed(1)}% of the call`;
  const why = node.why && `Outside the delegate: ${node.why}`;
  return [`${node.path}: ${time}`, [...(node.sources ?? [])].join(", "), why].filter(Boolean);
}

// `top` fills the width, under the modules that lead to it.
function drawProfile(root, top) {
  const blocks = [];
  const block = (node, depth, start, width) => {
    const choose = () => {
      if (!node.kind) drawProfile(root, node);
      fill(byId("profile-note"), describeTime(node, root).map((line) => element("p", line)));
    };
    const view = button(`button.span.${node.kind ?? "module"}`, choose, node.name);
    view.title = describeTime(node, root).join("\n");
    blocks.push(withProperties(view, { depth, start, width }));
  };
  let rows = 0;
  const draw = (node, depth, start) => {
    rows = Math.max(rows, depth + 1);
    block(node, depth, start, node === top ? 1 : node.us / top.us);
    for (const child of [...node.children.values()].sort((a, b) => b.us - a.us)) {
      if (child.us / top.us >= SMALLEST_DRAWN) draw(child, depth + 1, start);
      start += child.us / top.us;
    }
  };
  const above = [];
  for (let node = top.parent; node; node = node.parent) above.unshift(node);
  above.forEach((node, depth) => block(node, depth, 0, 1));
  draw(top, above.length, 0);
  fill(withProperties(byId("spans"), { rows }), blocks);
}

async function showProfile(file, signal) {
  const root = await file.text().then(JSON.parse).then(treeOf).catch(() => {
    const detail = "Write it again with `dealias profile`.";
    throw new Problem({ title: "The profile is damaged or cut short", detail });
  });
  signal.throwIfAborted();
  drawProfile(root, root);
  fill(byId("profile-note"), [element("p", describeTime(root, root)[0])]);
  byId("profile").hidden = false;
}
