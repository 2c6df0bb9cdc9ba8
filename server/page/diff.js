// What changed between two listings. A value keeps its name through a pass, so lines pair up by the
// name that they define, and no general search for a common subsequence is needed.

const STRING = /"(?:[^"\\]|\\.)*"/.source;
const CODE_AND_SOURCE = new RegExp(`^((?:${STRING}|[^"])*?)(?:  # (.*))?$`, "s");
const DEFINED_NAME = new RegExp(`(%${STRING}|[^\\s[(,:]+): `, "g");
const OPERATOR = /(?<= = |^ +)[\w.:]+(?=\()/;

function parseLine(text) {
  const [, code, source] = text.match(CODE_AND_SOURCE) ?? [text, text];
  const names = Array.from(code.matchAll(DEFINED_NAME), ([, name]) => unquote(name));
  return { code, source: source && unquote(source), names };
}

function unquote(word) {
  return /^%?"/.test(word) ? JSON.parse(word.replace(/^%/, "")) : word;
}

// Subgraphs reuse the names of their parent, so a key also counts its earlier occurrences.
function parseListing(text) {
  const seen = new Map();
  return text.trimEnd().split("\n").map(parseLine).map((line) => {
    const key = line.names[0] ?? line.code;
    seen.set(key, (seen.get(key) ?? 0) + 1);
    return { ...line, key: `${seen.get(key)} ${key}` };
  });
}

// The most pairs [index before, index after] that ascend on both sides, by patience sorting.
function pairLines(before, after) {
  const indexOfKey = new Map(before.map((line, index) => [line.key, index]));
  const piles = [];
  after.forEach((line, to) => {
    const from = indexOfKey.get(line.key);
    if (from === undefined) return;
    let low = 0;
    for (let high = piles.length; low < high; ) {
      const middle = (low + high) >> 1;
      if (piles[middle].from < from) low = middle + 1;
      else high = middle;
    }
    piles[low] = { from, to, previous: piles[low - 1] };
  });
  const pairs = [];
  for (let top = piles.at(-1); top; top = top.previous) pairs.push([top.from, top.to]);
  return pairs.reverse();
}

// Rows of {change: "kept" | "removed" | "added", line, other}, where `other` is the line that took
// this one's place or gave way to it, if that is clear.
function diffListings(before, after) {
  const rows = [];
  const replace = (removed, added) => {
    const paired = removed.length === added.length;
    removed.forEach((line, i) => rows.push({ change: "removed", line, other: paired && added[i] }));
    added.forEach((line, i) => rows.push({ change: "added", line, other: paired && removed[i] }));
  };
  let [from, to] = [0, 0];
  for (const [nextFrom, nextTo] of pairLines(before, after)) {
    replace(before.slice(from, nextFrom), after.slice(to, nextTo));
    const [old, line] = [before[nextFrom], after[nextTo]];
    if (old.code === line.code) rows.push({ change: "kept", line });
    else replace([old], [line]);
    [from, to] = [nextFrom + 1, nextTo + 1];
  }
  replace(before.slice(from), after.slice(to));
  return rows;
}
