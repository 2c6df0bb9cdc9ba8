// The diagnostics of one compilation: figures, the chart, and the pass that is chosen in it.

const VERDICTS = {
  proved: "The checker followed every element, and the result means what the input does.",
  sampled: "The checker found no difference.",
  unknown: "The checker could not compare the result with the input.",
};

const FIGURES = [
  ["nodes", "Nodes", formatCount],
  ["writes", "Writes", formatCount],
  ["views", "Views", formatCount],
  ["copied_bytes", "Copied", formatBytes],
];

const PLAN_FIGURES = [
  ["Arena", (plan) => formatBytes(plan.arena_bytes)],
  ["State", (plan) => formatBytes(plan.state_bytes)],
  ["Constants", (plan) => formatBytes(plan.constant_bytes)],
  ["Instructions", (plan) => formatCount(plan.instructions)],
  ["Partitions", (plan) => formatCount(plan.partitions.length)],
];

function showSummary({ before, after, plan, verification, mutated_inputs: mutated }) {
  const figure = (label, ...value) => element("div", element("dt", label), element("dd", ...value));
  const ofGraph = ([key, label, format]) =>
    figure(label, element("span.old", `${format(before[key])} → `), format(after[key]));
  const ofPlan = ([label, value]) => figure(label, value(Object.values(plan)[0]));
  byId("figures").replaceChildren(
    ...(plan ? PLAN_FIGURES.map(ofPlan) : FIGURES.map(ofGraph)),
    figure("Verdict", element(`span.verdict.${verification.verdict}`, verification.verdict)),
  );
  const names = mutated.slice(0, 4).map(({ name }) => name).join(", ");
  const more = mutated.length > 4 ? ` and ${mutated.length - 4} more` : "";
  const written = names && `Written back: ${names}${more}.`;
  byId("notes").textContent = [VERDICTS[verification.verdict], verification.reason, written]
    .filter(Boolean)
    .join(" ");
}

// The input, and then each pass.
function stagesOf({ before, passes }, descriptions) {
  const input = { ...before, name: "input", description: "The program as it arrived." };
  const stages = passes.map((pass) => ({
    ...pass,
    nodes: pass.nodes_after,
    copied_bytes: pass.copied_bytes_after,
    description: descriptions.find(({ name }) => name === pass.name)?.description,
  }));
  return [{ counters: {}, remarks: [], ...input }, ...stages];
}

function showChart(stages, choose) {
  const bar = (key, format, stage) => {
    const most = Math.max(1, ...stages.map((each) => each[key]));
    const column = element("i");
    column.style.setProperty("--share", stage[key] / most);
    return element(`span.bar.${key}`, format(stage[key]), column);
  };
  const columns = stages.map((stage, index) => {
    const warns = stage.remarks.some(({ kind }) => kind === "warning");
    return button(
      "button",
      () => choose(index),
      bar("nodes", formatCount, stage),
      bar("copied_bytes", formatBytes, stage),
      element(warns ? "span.name.warning" : "span.name", warns && "⚠ ", stage.name),
    );
  });
  const legend = element(
    "div.legend",
    element("span.bar.nodes", "nodes"),
    element("span.bar.copied_bytes", "copied"),
  );
  byId("chart").replaceChildren(legend, ...columns);
  return columns;
}

function showRemarks({ counters, remarks, remarks_omitted: omitted }, follow) {
  const counts = Object.entries(counters).map(
    ([name, count]) => `${name.replaceAll("_", " ")} ${formatCount(count)}`,
  );
  byId("counters").textContent = counts.join(" · ");
  const urgency = ({ kind }) => ["warning", "missed", "applied"].indexOf(kind);
  const views = [...remarks].sort((a, b) => urgency(a) - urgency(b)).map((remark) => {
    const onclick = () => {
      press(byId("remarks"), view);
      follow(remark);
    };
    const view = button(
      "button.remark",
      onclick,
      element(`span.kind.${remark.kind}`, remark.kind),
      element("code", shortLabel(remark.node)),
      element("span.place", remark.source),
      prose("span.message", remark.message),
    );
    return view;
  });
  const note = omitted ? `And ${formatCount(omitted)} more.` : !remarks.length && "None.";
  byId("remarks").replaceChildren(...views, note ? element("p", note) : "");
}

function showPass(stage, previous, file) {
  const showSource = ({ source }) => {
    const hint = "Choose a line or a remark to see the code that it came from.";
    byId("source").replaceChildren(source ? sourceView(file, source) : hint);
  };
  const after = parseListing(stage.listing);
  const rows = diffListings(previous ? parseListing(previous.listing) : after, after);
  const listing = new Listing(byId("listing"), rows, showSource);
  const showView = (view) => {
    showSwitch(byId("views"), Object.keys(VIEWS), view, (name) => listing.show(name));
    listing.show(view);
  };
  byId("pass-name").textContent = stage.name;
  byId("pass-description").textContent = stage.description ?? "";
  byId("views").hidden = !previous;
  showView(rows.some((row) => row.change !== "kept") ? "Changes" : "After");
  showSource({});
  showRemarks(stage, (remark) => {
    listing.select(listing.find(remark));
    showView("Changes");
    showSource(remark);
  });
}

// Stays on the pass that was shown, so that targets can be compared.
function showProgram(diagnostics, descriptions, file) {
  const stages = stagesOf(diagnostics, descriptions);
  const choose = (index) => {
    press(byId("chart"), columns[index]);
    showPass(stages[index], stages[index - 1], file);
  };
  const columns = showChart(stages, choose);
  const shown = stages.findIndex(({ name }) => name === byId("pass-name").textContent);
  showSummary(diagnostics);
  showPlan(diagnostics, file);
  showQuantization(diagnostics);
  choose(shown < 0 ? 1 : shown);
}

// An archive may hold several programs, each of which is a method of the ExecuTorch file.
function showReport(diagnostics, descriptions, file) {
  const programs = diagnostics.programs ?? { model: diagnostics };
  const names = Object.keys(programs);
  const choose = (name) => showProgram(programs[name], descriptions, file);
  byId("programs").hidden = names.length === 1;
  showSwitch(byId("programs"), names, names[0], choose);
  choose(names[0]);
}
