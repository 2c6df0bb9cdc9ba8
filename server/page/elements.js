// Elements and numbers. The scripts are joined into one module, in the order of index.html.

const byId = (id) => document.getElementById(id);

// `name` is a tag with classes, such as "span.bar.nodes". Strings become text and never markup,
// which is all that keeps the names and stack traces of a program harmless.
function element(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const made = document.createElement(tag);
  if (classes.length) made.className = classes.join(" ");
  made.append(...children.filter(Boolean));
  return made;
}

// Spreading a long list into `replaceChildren` would overflow the stack.
function fill(parent, children) {
  parent.replaceChildren();
  for (const child of children) parent.append(child);
}

function button(name, onclick, ...children) {
  return Object.assign(element(name, ...children), { onclick });
}

// The daemon's messages put code between backticks.
function prose(name, text = "") {
  const parts = text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? element("code", part) : part));
  return element(name, ...parts);
}

function press(group, chosen) {
  for (const each of group.querySelectorAll("button")) each.ariaPressed = each === chosen;
}

// Fills `group` with a button for each name.
function showSwitch(group, names, current, choose) {
  const buttons = names.map((name, i) => {
    const onclick = () => {
      press(group, buttons[i]);
      choose(name);
    };
    return button("button", onclick, name);
  });
  group.replaceChildren(...buttons);
  press(group, buttons[names.indexOf(current)]);
}

const formatCount = (count) => count.toLocaleString("en");

function formatBytes(bytes) {
  const units = ["B", "kB", "MB", "GB", "TB", "PB", "EB"];
  const rounded = Number(bytes.toPrecision(3));
  const power = Math.floor(Math.log10(Math.max(rounded, 1)) / 3);
  return `${rounded / 1000 ** power} ${units[power]}`;
}
