// What the user chose, and what happens when that changes.

const DELEGATES = {
  xnnpack: "XNNPACK runs what it can on the CPU, and the runtime's own kernels run the rest.",
  vulkan: "Vulkan runs what it can on the GPU, and the runtime's own kernels run the rest.",
  none: "The runtime's own kernels run everything.",
};

const SCHEMES = { float: "none", int8: "int8", int4: "int4" };

// A goal is a target or a delegate, with the options that ask for it.
const chosen = { file: null, goal: null, quantize: "none" };
let passes = null;
let running = null; // the AbortController of the latest compilation
let reported = null; // the request whose report is shown

function showProblem(error) {
  const ours = { title: "The page cannot show this answer", detail: String(error) };
  const { title, detail, status, code, source, ...where } = error.fields ?? ours;
  const facts = ["node", "pointer", "offset"].filter((key) => where[key] !== undefined);
  byId("problem").replaceChildren(
    element("h2", title, code && element("code", `${status} ${code}`)),
    prose("p", detail),
    element("p", ...facts.map((key) => element("span", `${key} `, element("code", `${where[key]}`)))),
    source ? sourceView(chosen.file, source) : "",
  );
  // Being asked for the token the first time is no failure.
  byId("problem").hidden = status === 401 && !byId("token").value;
  byId("token-form").hidden = status !== 401;
  if (status === 401) byId("token").select();
  if (code === "unknown_operator" || detail?.includes("op_schemas")) byId("schema-form").hidden = false;
}

// Each format remembers its goal.
function formatsOf({ targets, default: usual }) {
  const graphs = targets.map((target) => ({ ...target, options: { target: target.name } }));
  const files = Object.entries(DELEGATES).map(([name, description]) => {
    return { name, description, options: { format: "pte", delegate: name } };
  });
  return {
    Graph: { goals: graphs, current: usual },
    "ExecuTorch file": { goals: files, current: files[0].name },
  };
}

function showGoals(format) {
  const choose = (name) => {
    format.current = name;
    chosen.goal = format.goals.find((goal) => goal.name === name);
    byId("target-description").textContent = chosen.goal.description;
    byId("schemes").hidden = !chosen.goal.options.format;
  };
  showSwitch(byId("targets"), format.goals.map(({ name }) => name), format.current, (name) => {
    choose(name);
    update();
  });
  choose(format.current);
}

function showFormats(description) {
  const formats = formatsOf(description);
  passes = description.passes;
  showSwitch(byId("formats"), Object.keys(formats), "Graph", (name) => {
    showGoals(formats[name]);
    update();
  });
  showSwitch(byId("schemes"), Object.keys(SCHEMES), "float", (name) => {
    chosen.quantize = SCHEMES[name];
    update();
  });
  showGoals(formats.Graph);
  byId("target-choice").hidden = false;
}

async function compile(signal) {
  const schemas = byId("schemas").value.split("\n").filter((line) => line.trim());
  const request = { ...chosen, schemas };
  const diagnostics = await fetchDiagnostics(request, signal);
  byId("report").hidden = false;
  showReport(diagnostics, passes, request.file);
  reported = request;
}

function showProgress(busy) {
  byId("report").ariaBusy = byId("download").disabled = busy;
  if (!chosen.file) return;
  byId("file-name").textContent = chosen.file.name;
  byId("status").textContent = busy ? "Compiling…" : formatBytes(chosen.file.size);
}

// A later choice cancels an earlier one, whose answer might otherwise arrive last.
async function update() {
  running?.abort();
  const { signal } = (running = new AbortController());
  showProgress(true);
  try {
    byId("profile").hidden = true;
    if (chosen.file && (await isProfile(chosen.file))) {
      byId("report").hidden = true;
      await showProfile(chosen.file, signal);
    } else {
      if (!chosen.goal) showFormats(await fetchTargets());
      if (chosen.file) await compile(signal);
    }
    signal.throwIfAborted();
    byId("problem").hidden = byId("token-form").hidden = true;
  } catch (error) {
    if (signal.aborted) return;
    byId("report").hidden = true;
    showProblem(error);
  }
  showProgress(false);
}

function chooseFile(file) {
  if (!file) return;
  chosen.file = file;
  byId("schema-form").hidden = !byId("schemas").value;
  update();
}

async function download() {
  byId("download").disabled = true;
  try {
    const file = await fetchProgram(reported);
    const href = URL.createObjectURL(file);
    Object.assign(element("a"), { href, download: file.name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    byId("problem").hidden = true;
  } catch (error) {
    showProblem(error);
  }
  byId("download").disabled = false;
}

byId("download").onclick = download;
byId("choose").onclick = () => byId("file").click();
byId("file").onchange = ({ target: input }) => {
  chooseFile(input.files[0]);
  input.value = ""; // so that the same file, exported anew, can be chosen again
};
byId("example").onclick = () => {
  const bytes = Uint8Array.from(atob(byId("example-program").textContent), (c) => c.charCodeAt());
  chooseFile(new File([bytes], "example.pt2"));
};
byId("token-form").onsubmit = byId("schema-form").onsubmit = (event) => {
  event.preventDefault();
  update();
};

// The whole window takes a drop, since a near miss would make the browser leave the page.
document.ondragover = document.ondragleave = document.ondrop = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  byId("drop").classList.toggle("over", event.type === "dragover");
  if (event.type === "drop") chooseFile(event.dataTransfer.files[0]);
};

update();
