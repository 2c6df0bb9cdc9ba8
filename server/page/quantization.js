// The weights that `quantize` looked at: a bar for each, as wide as its bytes and as high as its error.

const formatError = (error) => `${Number((100 * error).toPrecision(2))}%`;

function describeWeight({ scheme, bytes, float_bytes: before, relative_error: error, reason }) {
  const change = `${formatBytes(before)} → ${formatBytes(bytes)}, error ${formatError(error)}`;
  const facts = scheme === "float" ? formatBytes(bytes) : change;
  return `${scheme}, ${facts}${reason ? `, since ${reason}` : ""}`;
}

function showQuantization({ quantization = {} }) {
  const weights = Object.entries(quantization);
  byId("quantization").hidden = !weights.length;
  const sum = (key) => weights.reduce((total, [, weight]) => total + weight[key], 0);
  const worst = weights.reduce((most, [, weight]) => Math.max(most, weight.relative_error), 0);
  const bars = weights.map(([name, weight]) => {
    const text = describeWeight(weight);
    const view = button(`button.weight.${weight.scheme}`, () => {
      press(byId("weights"), view);
      byId("weight").replaceChildren(element("p", element("code", `${name}: `), text));
    });
    view.title = view.ariaLabel = `${name}: ${text}`;
    return withProperties(view, { bytes: weight.bytes, share: weight.relative_error / (worst || 1) });
  });
  fill(byId("weights"), bars);
  byId("worst-error").textContent = formatError(worst);
  byId("weight-total").textContent = `${formatBytes(sum("float_bytes"))} → ${formatBytes(sum("bytes"))}.`;
  byId("weight").textContent = "Choose a bar to see its weight.";
}
