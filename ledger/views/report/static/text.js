// A user's text with stretches of it marked. Marks change how it looks, and never add or drop a character.

const MOST_MARKS = 2000;
const STYLED_UP_TO = 200_000;
const SHOWN_AT_FIRST = 100_000;

// Each mark is [start, end, class], and marks may overlap.
function marked(text, marks) {
  const edges = marks.flatMap(([start, end, name]) => [[start, name, 1], [end, name, -1]]).sort((a, b) => a[0] - b[0]);
  const open = {};
  const pieces = [];
  let at = 0;
  for (const [edge, name, step] of [...edges, [text.length, "", 0]]) {
    if (edge > at) {
      const classes = Object.keys(open).filter((each) => open[each] > 0);
      const tag = open.hit > 0 ? "mark" : open.added > 0 ? "ins" : open.removed > 0 ? "del" : "span";
      pieces.push(classes.length ? h([tag, ...classes].join("."), text.slice(at, edge)) : text.slice(at, edge));
      at = edge;
    }
    open[name] = (open[name] ?? 0) + step;
  }
  return pieces;
}

function marksOf(text, pattern, name) {
  const marks = [];
  for (const found of text.matchAll(pattern)) {
    if (marks.push([found.index, found.index + found[0].length, name]) >= MOST_MARKS) break;
  }
  return marks;
}

function hitMarks(text, words) {
  const patterns = words.map((word) => new RegExp(word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "gi"));
  return patterns.flatMap((pattern) => marksOf(text, pattern, "hit"));
}

const STYLES = [
  [/^```[^]*?(?:^```|(?![^]))/gm, "fenced"],
  [/`[^`\n]{1,200}`/g, "mono"],
  [/\*\*[^*\n]{1,200}\*\*|^#{1,4} .*/gm, "strong"],
  [/^\[(?:thinking|tool call|tool result|image|audio|video|file|document)\]/gm, "part"],
  [/(?<=^\[tool call\] ).*/gm, "mono"],
];

const looksLikeData = (text) => /^\s*(\{\s*"|\[\s*[[{"\d-])/.test(text);

function styleMarks(text) {
  if (text.length > STYLED_UP_TO) return [];
  if (looksLikeData(text)) return marksOf(text, /(?<=[{,]\s{0,40})"[^"\\\n]{1,80}"(?=\s?:)/g, "key");
  return STYLES.flatMap(([pattern, name]) => marksOf(text, pattern, name));
}

// A block of text. A long one is folded to a screenful, unless something in it is marked.
function textBlock(text, { words = [], marks = [], fold = true } = {}) {
  const special = [...marks, ...hitMarks(text, words)];
  const all = [...styleMarks(text), ...special];
  const block = h(".text", { class: looksLikeData(text) ? "data" : null, dir: "auto" });
  const long = text.length > 2400 || text.split("\n", 32).length > 30;
  const hasHit = special.some(([, , name]) => name !== "fresh");
  if (!long || hasHit || (!fold && text.length <= SHOWN_AT_FIRST)) return fill(block, text ? marked(text, all) : h("span.note", "(empty)"));
  const start = text.slice(0, SHOWN_AT_FIRST);
  const unfold = () => {
    fill(block, marked(text, all)).classList.replace("folded", "unfolded");
    button.remove();
  };
  const button = h("button.quiet.unfold", { type: "button", onclick: unfold }, `Show all ${counted(text.length, "character")}`);
  fill(block, marked(start, all.filter(([, end]) => end <= start.length))).classList.add("folded");
  return [block, button];
}

// The stretches around the first match of each word, on one line.
function snippets(text, words) {
  const starts = words.map((word) => hitMarks(text, [word])[0]?.[0]).filter((start) => start != null).sort((a, b) => a - b);
  const windows = [];
  for (const start of starts) {
    if (windows.length && start < windows.at(-1)[1] + 40) windows.at(-1)[1] = start + 160;
    else windows.push([Math.max(0, start - 80), start + 160]);
  }
  return windows.map(([start, end]) => {
    const piece = text.slice(start, end).toWellFormed();
    return [start > 0 && "…", marked(piece, hitMarks(piece, words)), end < text.length && "… "];
  });
}
