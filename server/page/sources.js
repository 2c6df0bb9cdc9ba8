// Lines of the user's code. The daemon names a line as "model.py:41", and its text is in the stack
// traces of the file. PyTorch does not compress its archives, so one scan of the bytes serves both
// forms. In gzip or UTF-16 it finds nothing, and the page shows only the name.

const TRACE = /"stack_trace"\s*:\s*("(?:[^"\\]|\\.)*")/g;
const FRAME = /^ *File "(.*)", line (\d+)(.*)(?:\n(?! *File ")(.*))?/gm;
const LONGEST_TRACE = 1 << 16;
const TAIL = 1 << 23;

async function readTraces(file) {
  const traces = new Set();
  const reader = file.stream().pipeThrough(new TextDecoderStream()).getReader();
  for (let text = "", chunk; !(chunk = await reader.read()).done; ) {
    text = text.slice(-LONGEST_TRACE) + chunk.value;
    for (const [, quoted] of text.matchAll(TRACE)) traces.add(quoted);
  }
  return traces;
}

// Maps "model.py:41" to its frames, of which there are several if files share a name.
async function readFrames(file) {
  const frames = new Map();
  for (const quoted of await readTraces(file)) {
    for (const [, path, line, caller, code = ""] of JSON.parse(quoted).matchAll(FRAME)) {
      const source = `${path.split(/[/\\]/).pop()}:${line}`;
      if (!frames.has(source)) frames.set(source, new Map());
      frames.get(source).set(`${path}:${line}${caller}`, code.trim());
    }
  }
  return frames;
}

const scansOfFiles = new WeakMap();

// PyTorch puts the graph after the weights, so the end of a large archive is tried first.
async function findFrames(file, source) {
  if (!scansOfFiles.has(file)) scansOfFiles.set(file, []);
  const scans = scansOfFiles.get(file);
  for (const [i, part] of (file.size > TAIL ? [file.slice(-TAIL), file] : [file]).entries()) {
    const frames = await (scans[i] ??= readFrames(part).catch(() => new Map()));
    if (frames.has(source)) return [...frames.get(source)];
  }
  return [];
}

// Shows the name at once, and the code when the file has been scanned.
function sourceView(file, source) {
  const view = element("div.frames", element("span", source));
  findFrames(file, source).then((frames) => {
    const parts = frames.flatMap(([place, code]) => [element("span", place), element("code", code)]);
    if (parts.length) view.replaceChildren(...parts);
  });
  return view;
}
