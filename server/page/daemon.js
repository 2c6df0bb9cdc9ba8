// Calls to the daemon. Addresses are relative, so the page also works under a proxy's prefix.

// A problem document of the daemon, or one of ours in the same form.
class Problem extends Error {
  constructor(fields) {
    super(fields.title);
    this.fields = fields;
  }
}

async function problemOf(response) {
  if (response.headers.get("Content-Type")?.includes("problem+json")) {
    return new Problem(await response.json());
  }
  const detail = "The answer is not from dealias. A proxy in between may have refused the request.";
  return new Problem({ title: `The server answered ${response.status}`, detail });
}

async function callDaemon(path, options = {}) {
  // A header holds bytes, and the daemon reads its token file as UTF-8.
  const token = String.fromCharCode(...new TextEncoder().encode(byId("token").value.trim()));
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, { ...options, headers }).catch(() => {
    const detail = "The daemon cannot be reached, or the file changed since you chose it.";
    throw new Problem({ title: "There was no answer", detail });
  });
  if (!response.ok) throw await problemOf(response);
  return response;
}

async function fetchTargets() {
  return (await callDaemon("v1/targets")).json();
}

function postProgram({ file, goal, quantize, schemas }, options, signal) {
  const query = new URLSearchParams({ ...goal.options, ...options });
  if (goal.options.format) query.set("quantize", quantize);
  for (const schema of schemas) query.append("op_schema", schema);
  // The daemon takes a larger body if it is told to expect an archive.
  const body = /\.pt2$/i.test(file.name) ? file.slice(0, file.size, "application/zip") : file;
  return callDaemon(`v1/compile?${query}`, { method: "POST", body, signal });
}

async function fetchDiagnostics(request, signal) {
  const options = { output: "diagnostics", print_after: "input,all", verify: true };
  return (await postProgram(request, options, signal)).json();
}

// The program stays bytes from the daemon to the disk: JSON.parse would round its 64-bit integers.
// The same request gives the same answer, so this is the program that was verified.
async function fetchProgram(request) {
  const response = await postProgram(request, { output: "program" });
  const { format, target } = request.goal.options;
  const form = response.headers.get("Content-Type").includes("json") ? "json" : "pt2";
  const stem = request.file.name.replace(/(\.(json|pt2|gz))+$/i, "");
  return new File([await response.blob()], `${stem}.${format ?? `${target}.${form}`}`);
}
