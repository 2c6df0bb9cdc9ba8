// The plan of one method of an ExecuTorch program: its memory over time, and its partitions.

// Of the arena. A lower block has no room for its name.
const SMALLEST_LABELLED = 0.05;

const countOf = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

function withProperties(view, properties) {
  for (const [name, value] of Object.entries(properties)) view.style.setProperty(`--${name}`, value);
  return view;
}

// A step of time is an instruction. There is one more, in which the caller reads the outputs.
function describeLifetime({ first, last }, plan) {
  const end = last === plan.instructions ? "the end" : formatCount(last);
  return `from instruction ${formatCount(first)} to ${end}`;
}

function bufferView(buffer, plan, follow) {
  const { offset, bytes, first, last, node, source } = buffer;
  const place = `${formatBytes(bytes)} at offset ${formatCount(offset)}`;
  const text = `${place}, ${describeLifetime(buffer, plan)}`;
  const view = button("button.buffer", () => follow(view, buffer, text), shortLabel(node));
  view.title = [shortLabel(node), text, source].filter(Boolean).join("\n");
  const arena = Math.max(plan.arena_bytes, 1);
  const [start, height] = [offset / arena, bytes / arena];
  view.classList.toggle("unlabelled", height < SMALLEST_LABELLED);
  return withProperties(view, { first, steps: last - first + 1, start, height });
}

function describePartition({ nodes, bytes, backend }) {
  return `${countOf(nodes, "node")} on ${backend}, ${formatBytes(bytes)}`;
}

// Marks the time during which the delegate runs.
function partitionMark(partition, index, follow) {
  const text = describePartition(partition);
  const view = button("button.mark", () => follow(view, partition, text), `${index + 1}`);
  view.title = `Partition ${index + 1}: ${text}`;
  return withProperties(view, { first: partition.instruction, steps: 1 });
}

function rowView(name, kind, origin, message, follow) {
  const view = button(
    `button.remark.${name}`,
    () => follow(view, origin, message),
    element("span.kind", kind),
    element("span.place", origin.source),
    prose("span.message", message),
  );
  return view;
}

// The breaks come from the plan. What else stayed outside is known from the remarks.
function partitionRows(plan, outside, follow) {
  const rows = plan.partitions.flatMap((partition, index) => [
    partition.break && rowView("break", "Break", partition.break, partition.break.reason, follow),
    rowView("partition", `Partition ${index + 1}`, partition, describePartition(partition), follow),
  ]);
  const key = ({ node, source }) => JSON.stringify([node, source]);
  const breaks = new Set(plan.partitions.map((partition) => key(partition.break ?? {})));
  const others = (outside?.remarks ?? []).filter((remark) => !breaks.has(key(remark)));
  const omitted = outside?.remarks_omitted;
  return [
    !rows.length && element("p", "None: all of it runs on the runtime's own kernels."),
    ...rows,
    ...others.map((remark) => rowView("outside", "Outside", remark, remark.message, follow)),
    omitted && element("p", `And ${formatCount(omitted)} more remarks.`),
  ].filter(Boolean);
}

function showPlan(diagnostics, file) {
  byId("plan").hidden = !diagnostics.plan;
  if (!diagnostics.plan) return;
  const [plan] = Object.values(diagnostics.plan);
  const follow = (view, { node, source }, text) => {
    press(byId("plan"), view);
    plan.buffers.forEach((buffer, i) => {
      blocks[i].classList.toggle("related", Boolean(source) && buffer.source === source);
    });
    const heading = element("p", node && element("code", `${shortLabel(node)}: `), text);
    byId("plan-source").replaceChildren(heading, source ? sourceView(file, source) : "");
  };
  const blocks = plan.buffers.map((buffer) => bufferView(buffer, plan, follow));
  const marks = plan.partitions.map((partition, i) => partitionMark(partition, i, follow));
  const outside = diagnostics.passes.find(({ name }) => name === "partition");

  withProperties(byId("timeline"), { time: plan.instructions + 1 });
  fill(byId("arena"), blocks);
  fill(byId("marks"), marks);
  fill(byId("partitions"), partitionRows(plan, outside, follow));
  byId("arena-size").textContent = formatBytes(plan.arena_bytes);
  byId("time-end").textContent = countOf(plan.instructions, "instruction");
  byId("kernel-count").textContent = `${countOf(plan.kernels.length, "kernel")} to link`;
  byId("kernels").textContent = plan.kernels.join(",");
  byId("plan-source").textContent = "Choose a block or a break to see the code that it came from.";
}
