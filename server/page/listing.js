// A listing with its changes marked.

const VIEWS = {
  Changes: () => true,
  Before: (row) => row.change !== "added",
  After: (row) => row.change !== "removed",
};
const CONTEXT_ROWS = 3;
// The browser lays out only the blocks that are in sight.
const ROWS_OF_A_BLOCK = 50;

// A remark labels a nameless node with its operator, which a listing spells more briefly.
const shortLabel = (node) => node?.replace(/^torch\.ops\.(aten\.)?|\.default$/g, "");

const wordsOf = (code) => code.split(/([\w.]+)/);

// The operator stands out, and so does each word that the other line lacks.
function codeView({ line, other }) {
  const operator = line.code.match(OPERATOR);
  const known = other && new Set(wordsOf(other.code));
  const marked = (text) => {
    if (!known) return [text];
    const isNew = (word, i) => i % 2 && !known.has(word);
    return wordsOf(text).map((word, i) => (isNew(word, i) ? element("mark", word) : word));
  };
  const view = element("code");
  const add = (parts) => parts.forEach((part) => view.append(part));
  add(marked(line.code.slice(0, operator?.index)));
  if (operator) {
    view.append(element("b", ...marked(operator[0])));
    add(marked(line.code.slice(operator.index + operator[0].length)));
  }
  return view;
}

// Splits rows into runs, alternately shown and folded. Only what is far from a change is folded.
function foldRows(rows, isWanted) {
  const isNear = (_, i) =>
    rows.slice(Math.max(i - CONTEXT_ROWS, 0), i + CONTEXT_ROWS + 1).some(isWanted);
  const runs = [];
  rows.map(isNear).forEach((near, i) => {
    if (runs.at(-1)?.near !== near) runs.push({ near, rows: [] });
    runs.at(-1).rows.push(rows[i]);
  });
  return runs.map(({ near, rows }) => ({ folded: !near && rows.length > CONTEXT_ROWS, rows }));
}

class Listing {
  // `onSelect` is given the line of a row that was clicked.
  constructor(container, rows, onSelect) {
    Object.assign(this, { container, rows, onSelect, views: new Map(), selected: null });
  }

  show(view) {
    const rows = this.rows.filter(VIEWS[view]);
    const isWanted = (row) => row.change !== "kept" || row === this.selected;
    const runs = view === "Changes" ? foldRows(rows, isWanted) : [{ rows }];
    this.views.clear();
    const parts = runs.flatMap((run) => (run.folded ? this.fold(run.rows) : this.blocks(run.rows)));
    this.container.replaceChildren(...parts);
    this.container.scrollTop = 0;
    this.views.get(this.selected)?.scrollIntoView({ block: "center", container: "nearest" });
  }

  // A node with no name yet is known only by its operator and its source. A removed row comes
  // first among equals, since a remark speaks of the node that the pass found.
  find({ node, source }) {
    const operator = shortLabel(node);
    const named = this.rows.filter(({ line }) => line.names.includes(node));
    const nearby = this.rows.filter(({ line }) => source && line.source === source);
    const alike = nearby.filter(({ line }) => line.code.match(OPERATOR)?.[0] === operator);
    const best = [named.filter((row) => nearby.includes(row)), named, alike, nearby];
    const rows = best.find((rows) => rows.length) ?? [];
    return rows.find((row) => row.change !== "kept") ?? rows[0];
  }

  select(row) {
    this.views.get(this.selected)?.classList.remove("selected");
    this.views.get(row)?.classList.add("selected");
    this.selected = row;
  }

  fold(rows) {
    const unfold = () => fold.replaceWith(...this.blocks(rows));
    const fold = button("button.fold", unfold, `${formatCount(rows.length)} unchanged lines`);
    return fold;
  }

  blocks(rows) {
    const blocks = [];
    for (let start = 0; start < rows.length; start += ROWS_OF_A_BLOCK) {
      const views = rows.slice(start, start + ROWS_OF_A_BLOCK).map((row) => this.rowView(row));
      blocks.push(element("div.block", ...views));
      blocks.at(-1).style.setProperty("--rows", views.length);
    }
    return blocks;
  }

  rowView(row) {
    const view = element(`div.row.${row.change}`, codeView(row), element("span", row.line.source));
    view.classList.toggle("selected", row === this.selected);
    view.onclick = () => {
      this.select(row);
      this.onSelect(row.line);
    };
    this.views.set(row, view);
    return view;
  }
}
