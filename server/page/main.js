// What the user chose, and what happens when that changes.

const chosen = { file: null, target: null };
let targets = null;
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
  if (code === "unknown_operator") byId("schema-form").hidden = false;
}

function showTargets(answer) {
  targets = answer.targets;
  const choose = (name) => {
    chosen.target = targets.find((target) => target.name === name);
    byId("target-description").textContent = chosen.target.description;
  };
  showSwitch(byId("targets"), targets.map(({ name }) => name), answer.default, (name) => {
    choose(name);
    update();
  });
  choose(answer.default);
  byId("target-choice").hidden = false;
}

async function compile(signal) {
  const { file, target } = chosen;
  const schemas = byId("schemas").value.split("\n").filter((line) => line.trim());
  const request = { file, target: target.name, schemas };
  const diagnostics = await fetchDiagnostics(request, signal);
  byId("report").hidden = false;
  showReport(diagnostics, target, file);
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
    if (!targets) showTargets(await fetchTargets());
    if (chosen.file) await compile(signal);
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
  chooseFile(new File([byId("example-program").textContent.trim()], "example.json"));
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
