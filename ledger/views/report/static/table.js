// A table that sorts and filters. It is given as {total, ids, columns: [{name, kind, values}]}.
// Its order, filter and page are in the address.

const ROWS_A_PAGE = 50;
const MOST_CHOICES = 24;
const MOST_COLUMNS_ON_PAPER = 10; // with more, each row is printed as a list
const NUMERIC = ["score", "count", "cost", "seconds", "time"];
const collator = new Intl.Collator("en", { numeric: true });
const COMPARISONS = { "<": (a, b) => a < b, "<=": (a, b) => a <= b, ">": (a, b) => a > b, ">=": (a, b) => a >= b };

const numberOf = (value) => (typeof value === "number" ? value : value == null || !String(value).trim() ? NaN : Number(value));

// Gives each column a name of its own. A label or a score that is called `cost` becomes `label:cost`.
function prepared(table) {
  if (table.byKey) return table;
  table.byKey = new Map();
  const users = (column) => ["label", "score"].includes(column.kind);
  for (const column of [...table.columns].sort((a, b) => users(a) - users(b))) {
    for (column.key = column.name; table.byKey.has(column.key); ) column.key = `${column.kind}:${column.key}`;
    table.byKey.set(column.key, column);
    column.low = new Set(column.at_least);
  }
  return table;
}

// A word such as `score<0.5`, `arm=control` or `model~gpt` tests one column. Any other is looked for in all.
function rowTest(table, word) {
  for (const found of word.matchAll(/!=|<=|>=|[=<>~]/g)) {
    const column = table.byKey.get(word.slice(0, found.index));
    if (!column) continue;
    const [sign, wanted, { values }] = [found[0], word.slice(found.index + found[0].length), column];
    const [number, lowered] = [numberOf(wanted), wanted.toLowerCase()];
    if (sign === "~") return (row) => String(values[row] ?? "").toLowerCase().includes(lowered);
    if (sign in COMPARISONS) return (row) => COMPARISONS[sign](numberOf(values[row]), number);
    return (row) => (String(values[row] ?? "") === wanted || values[row] === number) === (sign === "=");
  }
  const lowered = word.toLowerCase();
  const texts = table.columns.filter((column) => ["label", "state", "text"].includes(column.kind));
  return (row) => texts.some(({ values }) => values[row] != null && String(values[row]).toLowerCase().includes(lowered));
}

// Numbers that sort as the column should. An empty value is NaN.
function sortKeys(column) {
  const { values } = column;
  if (NUMERIC.includes(column.kind) || values.every((value) => value == null || value === "" || !isNaN(numberOf(value)))) {
    return new Float64Array(values.map(numberOf));
  }
  const distinct = [...new Set(values)].filter((value) => value != null).sort((a, b) => collator.compare(a, b));
  const ranks = new Map(distinct.map((value, rank) => [value, rank]));
  return new Float64Array(values.map((value) => ranks.get(value) ?? NaN));
}

// Equal keys keep their order, and NaN comes last in either direction. Each row's rank and place are packed into
// one number, since a typed array sorts several times faster with no comparing function.
function sortedRows(keys, descending) {
  if (descending) keys = keys.map((key) => -key);
  const ordered = keys.slice().sort();
  const packed = keys.map((key, row) => {
    let [low, high] = [0, keys.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (ordered[middle] < key || Number.isNaN(key)) low = middle + 1;
      else high = middle;
    }
    return low * keys.length + row;
  });
  return packed.sort().map((each) => each % keys.length);
}

// The rows that pass the filter, in order.
function arranged(table, { filter, sort }) {
  prepared(table);
  const asked = JSON.stringify([filter, sort]);
  if (table.arrangedFor === asked) return table.rows;
  const tests = wordsOf(filter).map((word) => rowTest(table, word));
  const column = table.byKey.get(sort?.slice(1));
  const rows = [];
  for (const row of column ? sortedRows(sortKeys(column), sort[0] === "-") : table.ids.keys()) {
    if (tests.every((test) => test(row))) rows.push(row);
  }
  return Object.assign(table, { arrangedFor: asked, rows }).rows;
}

// The column's values with their counts, if they are few.
function choicesOf(column) {
  if (!["label", "state", "text"].includes(column.kind)) return [];
  const counts = new Map();
  for (const value of column.values) {
    if (counts.set(value ?? "", (counts.get(value ?? "") ?? 0) + 1).size > MOST_CHOICES) return [];
  }
  return counts.size < column.values.length ? [...counts] : [];
}

function facet(column, filter) {
  const choices = (column.choices ??= choicesOf(column));
  if (choices.length < 2) return null;
  const start = `${column.key}=`;
  const words = wordsOf(filter);
  const choose = (word) => {
    const kept = words.filter((each) => !each.startsWith(start));
    go(amended({ filter: [...kept, ...(word ? [word] : [])].map(quoted).join(" "), page: null }));
  };
  const options = choices.map(([value, count]) => [start + value, `${value === "" ? "(none)" : value} (${integer(count)})`]);
  return chooser(column.key, [[null, "all"], ...options], words.find((word) => word.startsWith(start)) ?? null, choose);
}

function cellContent(column, row, digits, revision) {
  const value = column.values[row];
  if (column.left) return changeContent(column.left[row], column.right[row], value);
  if (["count", "cost"].includes(column.kind)) return amount(column.kind, value, column.low.has(row));
  if (value == null) return h("span.unknown", "—");
  if (column.kind === "seconds") return amount("seconds", value);
  if (column.kind === "state") return badge(value);
  if (column.kind === "score") return figure(value, digits);
  if (column.kind === "time") return h("span", { title: moment(value) }, moment(value).slice(11, 19));
  if (column.kind === "reply") return later(h(".preview"), () => preview(revision, value, column.name === "exchange"));
  return h("span.clamp", { title: String(value).length > 16 ? shortened(String(value), 2000) : null }, shortened(String(value), 2000));
}

function changeContent(was, now, change) {
  const digits = digitsFor([was, now]);
  if (was === now) return h("span.unknown", figure(was));
  return [h("span.was", figure(was, digits), " → "), figure(now, digits), change != null && [" ", h("span.change", signed(change))]];
}

async function preview(revision, seq, withPrompt) {
  const step = await loadOrNull(`${revision}/step/${seq}`);
  if (!step) return h("span.unknown", "not in this saved page");
  const line = (turns) => shortened(turns.at(-1)?.[1] ?? "", 240);
  return [withPrompt && h(".asked", line(step.asked)), h("", step.hidden ? h("span.unknown", "hidden: not attested") : line(step.answered))];
}

function heading(column, sort) {
  const name = ["label", "score", "text"].includes(column.kind) ? column.key : spaced(column.name);
  if (column.kind === "reply") return h("th.reply", { scope: "col" }, name);
  const order = sort === `+${column.key}` ? "ascending" : sort === `-${column.key}` ? "descending" : null;
  const next = amended({ sort: (order === "ascending" ? "-" : "+") + column.key, page: null });
  return h("th", { scope: "col", "aria-sort": order, class: NUMERIC.includes(column.kind) ? "n" : null },
    h("a", { href: next, "data-focus": `sort ${column.key}` }, name.split(/(?<=_)/).map((part) => [part, h("wbr")])));
}

// A label or a model that is the same in every row is said once, above the table.
const constant = (column) => (column.constant ??= ["label", "text"].includes(column.kind) && column.values.length > 1 && column.values.every((value) => value === column.values[0]));

// The rows themselves. `linkOf(id)` gives the address that a row opens, and `idText(id)` its first column.
function rowsTable(table, rows, { label, sort, sortable = true, revision, linkOf, idText = (id) => id }) {
  const said = (column) => column.kind === "cost" || column.values.some((value) => value != null);
  const columns = (table.shown ??= table.columns.filter((column) => said(column) && !(linkOf && constant(column))));
  const digits = columns.map((column) => (column.kind === "score" ? Math.min(6, digitsFor(rows.map((row) => column.values[row]))) : 0));
  const line = (row) => {
    const href = linkOf?.(table.ids[row]);
    const open = (event) => href && !event.target.closest("a") && getSelection().isCollapsed && go(href);
    return h("tr", { onclick: open, class: href && "link" },
      h("th.id", { scope: "row" }, href ? h("a", { href, "data-row": true, "data-focus": href }, idText(table.ids[row])) : idText(table.ids[row])),
      columns.map((column, at) => h("td", { "data-name": column.key, class: NUMERIC.includes(column.kind) ? "n" : column.kind === "reply" ? "reply" : null }, cellContent(column, row, digits[at], revision))));
  };
  return h(".scroll.card.flush", { role: "region", "aria-label": label, tabindex: 0 }, h("table.rows", { class: columns.length > MOST_COLUMNS_ON_PAPER ? "many" : null },
    h("thead", h("tr", h("th.id", { scope: "col" }, "#"), columns.map((column) => (sortable ? heading(column, sort) : h("th", column.name))))),
    h("tbody", rows.map(line))));
}

// The table with its filter, its count and its pages. `noun` says what a row is.
function dataTable(table, noun, options = {}) {
  const { query } = currentAddress();
  const rows = arranged(table, query);
  const page = pageOf(query.page, rows.length, ROWS_A_PAGE);
  const score = table.columns.find((column) => column.kind === "score");
  const examples = [score && `${score.key}<1`, table.byKey.get("seconds")?.kind === "seconds" && "seconds>5", "any word"].filter(Boolean);
  const count = rows.length === table.ids.length ? counted(rows.length, noun) : `${integer(rows.length)} of ${counted(table.ids.length, noun)}`;
  const shared = options.linkOf ? table.columns.filter((column) => constant(column) && column.values[0] != null) : [];
  return [
    h(".tools",
      queryField("filter", `Filter the ${noun}s`, `Filter: ${examples.join("   ")}`, { page: null }),
      table.columns.map((column) => facet(column, query.filter)),
      h("span.note.count", { role: "status" }, count)),
    shared.length > 0 && note(`Every ${noun} has `, labelChips(shared.map((column) => [column.name, shortened(String(column.values[0]), 200)]))),
    table.ids.length < table.total && leftOut(`This saved page lists ${integer(table.ids.length)} of ${counted(table.total, noun)}. Sorting and filtering cover only those. \`ledger view\` has them all.`),
    rows.length ? rowsTable(table, onPage(rows, ROWS_A_PAGE, page), { label: `${noun}s`, sort: query.sort, ...options }) : h("p.empty", `No ${noun} passes this filter.`),
    pager(rows.length, ROWS_A_PAGE, page),
  ];
}
