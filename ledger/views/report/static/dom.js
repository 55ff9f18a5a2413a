// Building elements. Text only ever enters the page as text nodes and attribute values, never as markup.

// Control characters and marks that reorder text, which are spelled out.
const ACTIVE = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]|\r(?!\n|$)/gu;
const SVG_TAGS = new Set(["svg", "line", "circle", "rect"]);

function visible(text) {
  return String(text).replace(ACTIVE, (mark) => {
    const code = mark.charCodeAt(0).toString(16);
    return code.length <= 2 ? `\\x${code.padStart(2, "0")}` : `\\u${code.padStart(4, "0")}`;
  });
}

// h("a.note", {href}, child, …). The attributes may be left out. Children that are null or false are skipped.
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag || "div");
  if (classes.length) node.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(node.style, value);
    else if (name === "class") node.classList.add(value);
    else node.setAttribute(name, value === true ? "" : name === "title" ? visible(value) : value);
  }
  return fill(node, children);
}

function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false) node.append(child instanceof Node ? child : visible(child));
  }
  return node;
}

const spaced = (name) => String(name).replaceAll("_", " ");
const joined = (items, between) => items.filter((item) => item != null && item !== false).flatMap((item, at) => (at ? [between, item] : [item]));
const note = (...children) => h("p.note", children);
const ticked = (text) => text.split("`").map((part, at) => (at % 2 ? h("code", part) : part)); // for the page's own sentences
const leftOut = (text) => h("p.left-out", ticked(text));
const shortened = (text, most) => (text.length > most ? `${text.slice(0, most).toWellFormed()}…` : text);

const TONES = {
  good: ["completed", "holds", "returned", "trusted", "current", "same"],
  bad: ["failed", "broken", "error", "not trusted", "raised"],
  warn: ["provider_missing", "unproven", "frozen", "unsent", "rejected", "simulated", "ambiguous", "late", "edited"],
  violet: ["quarantined", "held"],
};
const toneOf = (state) => Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "muted";
const badge = (state) => h("span.badge", { class: toneOf(state.split(" → ").at(-1)) }, spaced(state));

function labelChips(pairs) {
  return h("span.labels", pairs.map(([name, value]) => [h("span.label", h("span", name), " ", h("b", value)), " "]));
}

function section(id, title, ...children) {
  return h("section", { id }, h("h2", title), children);
}

// A list of [term, description]. A pair with nothing to say is left out.
function facts(pairs) {
  const said = pairs.filter((pair) => pair && pair[1] != null && pair[1] !== false && pair[1].length !== 0);
  return h("dl", said.map(([term, description]) => [h("dt", term), h("dd", description)]));
}

// A small table. A heading that is given as [text] is that of a column of numbers.
function plainTable(label, headings, rows) {
  const kind = (at) => (Array.isArray(headings[at]) ? "n" : null);
  return h(".scroll", { role: "region", "aria-label": label, tabindex: 0 }, h("table",
    h("thead", h("tr", headings.map((heading, at) => h("th", { scope: "col", class: kind(at) }, heading)))),
    h("tbody", rows.map((row) => h("tr", row.map((value, at) => h("td", { class: kind(at) }, value)))))));
}

// A list of options, each [value, text].
function chooser(label, options, chosen, choose) {
  const select = h("select", { "data-focus": label, onchange: () => choose(options[select.selectedIndex][0]) },
    options.map(([value, text]) => h("option", { selected: value === chosen }, text)));
  return h("label.chooser", h("span", label), select);
}

// A folded part whose content is made when it is first opened.
function folded(summary, make, className = "more") {
  const body = h("");
  const details = h("details", { class: className }, h("summary", summary), body);
  details.make = () => (details.made ??= later(body, make));
  details.addEventListener("toggle", details.make);
  return details;
}

function copyButton(text) {
  const copy = async () => {
    await navigator.clipboard.writeText(text);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1200);
  };
  const button = h("button.quiet.copy", { type: "button", onclick: copy }, "Copy");
  return button;
}

const command = (text) => h("code.command", text);

// The page is marked as busy while anything is being filled in.
let unfinished = 0;

async function busy(work) {
  document.body.ariaBusy = ++unfinished > 0;
  try {
    return await work();
  } finally {
    document.body.ariaBusy = --unfinished > 0;
  }
}

// Fills a node when its content is ready, or with the reason why there is none.
function later(node, make) {
  busy(async () => {
    try {
      const content = make();
      fill(node, content instanceof Promise ? await content : content);
    } catch (error) {
      fill(node, explain(error));
    }
  });
  return node;
}

function explain(error) {
  if (!(error instanceof Unavailable)) console.error(error);
  return leftOut(error.message);
}
