// The tables of cells and calls, and reading one of their rows with its neighbours beside it.

const STEPS_A_PAGE = 400;
const NEIGHBOURS = 40;

const tableQuery = ({ filter, sort }) => ({ filter, sort });

async function cellsView({ revision, query }) {
  const name = revision.revision;
  const table = await load(`${name}/cells`);
  return h(".page.wide", h(".titled", h("h1", "Cells"), h("a", { href: address(`${name}/cell/0`) }, "What the study did outside every cell")),
    table.total ? dataTable(table, "cell", { revision: name, linkOf: (id) => address(`${name}/cell/${id}`, tableQuery(query)) }) : h("p.empty", "The study recorded no cells."));
}

async function callsView({ revision, query }) {
  const name = revision.revision;
  const table = await load(`${name}/calls`);
  return h(".page.wide", h(".titled", h("h1", "Calls"), h("a", { href: address(`${name}/cell/0`) }, cellCount(revision.cells) ? "What the study did outside every cell" : "Read them as one transcript")),
    table.total ? dataTable(table, "call", { revision: name, linkOf: (id) => address(`${name}/call/${id}`, tableQuery(query)) })
      : h("p.empty", revision.public ? "A public copy withholds every prompt and reply." : "No call was made."));
}

// A row of a table, with links to the rows before and after it in the table's order, and a list of its neighbours.
// `list` and `item` are the paths of the table and of a row.
function withNeighbours(table, id, { list, item, noun, query, idText = (each) => `#${each}` }, ...content) {
  const rows = arranged(table, query);
  const at = rows.findIndex((row) => String(table.ids[row]) === id);
  const linkTo = (row) => address(`${item}/${table.ids[row]}`, tableQuery(query));
  const turn = (to, text, key, rel) => (at >= 0 && to in rows
    ? h("a.button", { href: linkTo(rows[to]), rel, "data-key": key, "data-focus": rel }, text, h("kbd", key)) : h("span.button.off", text));
  const varies = (column) => (column.varies ??= new Set(column.values).add(null).size > 2);
  const labels = table.columns.filter((column) => (column.kind === "label" || column.key === "model") && varies(column));
  const status = table.byKey.get("status");
  const sorted = table.byKey.get(query.sort?.slice(1));
  const shown = sorted && NUMERIC.includes(sorted.kind) ? sorted : table.columns.find((column) => column.kind === "score" && varies(column));
  const exchange = table.byKey.get("exchange");
  const gist = (row) => exchange && later(h("span"), async () => shortened((await loadOrNull(`${currentAddress().revision}/step/${exchange.values[row]}`))?.asked.at(-1)?.[1] ?? "", 60));
  const neighbour = (row) => h("li", h("a", { href: linkTo(row), "aria-current": row === rows[at] && "true", tabindex: -1 },
    h("i", { class: toneOf(status.values[row].split(" → ").at(-1)), title: spaced(status.values[row]) }),
    h("span.clamp", h("small", idText(table.ids[row])), " ", labels.map((column) => column.values[row]).filter((value) => value != null).map((value) => shortened(String(value), 200)).join(" · ") || gist(row)),
    shown && h("span.n", shown.left ? signed(shown.values[row]) : cellContent(shown, row))));
  return h(".reader", { class: at < 0 ? "alone" : null },
    at >= 0 && h("nav.neighbours", { "aria-label": `Other ${noun}s` },
      h("p.note", h("span", labels.map((column) => column.name).join(" · ")), shown && h("span", shown.name)),
      h("ol", rows.slice(Math.max(0, at - NEIGHBOURS), at + NEIGHBOURS).map(neighbour))),
    h("article",
      h(".turning",
        h("a", { href: address(list, { ...tableQuery(query), page: at >= ROWS_A_PAGE ? Math.floor(at / ROWS_A_PAGE) + 1 : null }), "data-key": "u" }, `↑ All ${noun}s`),
        at >= 0 && [h("span.note.position", `${integer(at + 1)} of ${integer(rows.length)}`, query.filter && [" where ", h("code", query.filter)]),
          turn(at - 1, "Previous", "k", "prev"), turn(at + 1, "Next", "j", "next")]),
      content));
}

// A part of a view that a saved page may lack, while the rest of the view still shows.
const orExplained = (promise) => promise.catch(explain);

async function cellView({ revision, rest: [id], query }) {
  const name = revision.revision;
  const [table, content] = await Promise.all([load(`${name}/cells`), orExplained(cellContents(revision, id, query))]);
  const kind = table.total ? "cell" : "call";
  return withNeighbours(table, id, { list: `${name}/${kind}s`, item: `${name}/cell`, noun: kind, query }, content);
}

async function cellContents(revision, id, query) {
  const name = revision.revision;
  const cell = await load(`${name}/cell/${id}`);
  const words = searchTerms(query.find).words;
  const listed = cell.steps.filter(([seq]) => available(`${name}/step/${seq}`));
  const target = listed.findIndex(([seq]) => String(seq) === query.at);
  const page = target >= 0 ? Math.floor(target / STEPS_A_PAGE) + 1 : pageOf(query.page, listed.length, STEPS_A_PAGE);
  const steps = await Promise.all(onPage(listed, STEPS_A_PAGE, page).map(([seq]) => load(`${name}/step/${seq}`)));
  return [
    cellHead(cell, name, cellCount(revision.cells) ? "Outside every cell" : "The whole study"),
    cellResults(cell, words),
    h(".titled", h("h2", "Transcript"), h("span.note", counted(cell.steps.length, "step"))),
    revision.public && note("A public copy withholds every prompt, reply and action."),
    listed.length < cell.steps.length && leftOut(`This saved page holds ${integer(listed.length)} of these ${integer(cell.steps.length)} steps. \`ledger view\` has them all.`),
    pager(listed.length, STEPS_A_PAGE, page),
    h("ol.steps", steps.map((step) => stepView(step, name, words))),
    pager(listed.length, STEPS_A_PAGE, page),
  ];
}

function cellHead(cell, revision, rootTitle) {
  const cellLink = (id, text) => h("a", { href: address(`${revision}/cell/${id}`) }, text);
  const amounts = cell.used.calls[0] ? AMOUNTS.filter(([key]) => key !== "seconds").map(([key, caption]) => [`${caption} `, usedAmount(cell.used, key)]) : [];
  return h("header.subject",
    h("h1", cell.id ? `Cell ${cell.id}` : rootTitle, " ", cell.status && badge(cell.status), " ", cell.abstained && badge("abstained")),
    labelChips(cell.labels),
    note(joined([...amounts, cell.seconds != null && ["wall time ", amount("seconds", cell.seconds)], cell.outer && ["inside ", cellLink(cell.outer, `cell ${cell.outer}`)]], " · ")),
    cell.error && h(".callout.bad", textBlock(cell.error)),
    cell.inner.length > 0 && folded(`${counted(cell.inner.length, "cell")} inside it`, () => h("ul", cell.inner.map((inner) => h("li", cellLink(inner.id, `Cell ${inner.id}`), " ", labelChips(inner.labels))))));
}

function cellResults({ scores, facts: recorded }, words) {
  const few = (items, view, noun) => [view(items.slice(0, 12)), items.length > 12 && folded(`${integer(items.length - 12)} more ${noun}`, () => view(items.slice(12)))];
  const scoreList = (some) => facts(some.map((score) => [[score.name, " ", labelChips(score.within)], [h("b", figure(score.value)), !score.counts && h("span.note", " doesn't count")]]));
  const factList = (some) => facts(some.map(({ last: [name, text], count }) => [[name, count > 1 && h("small", ` (last of ${integer(count)})`)], textBlock(text, { words })]));
  return h(".two",
    scores.length > 0 && h(".card.listed", { id: "cell-scores" }, h("h3", "Scores"), few(scores, scoreList, "scores")),
    recorded.length > 0 && h(".card.listed", { id: "cell-facts" }, h("h3", "Facts"), few(recorded, factList, "facts")));
}

async function callView({ revision, rest: [seq], query }) {
  const name = revision.revision;
  const [table, content] = await Promise.all([load(`${name}/calls`), orExplained(callContents(name, seq, query))]);
  return withNeighbours(table, seq, { list: `${name}/calls`, item: `${name}/call`, noun: "call", query }, content);
}

async function callContents(name, seq, query) {
  const [step, prompt] = await Promise.all([load(`${name}/step/${seq}`), load(`${name}/prompt/${seq}`)]);
  const words = searchTerms(query.find).words;
  return [
    h("header.subject",
      h("h1", `Call ${seq} `, badge(step.state)),
      labelChips(step.labels),
      note(joined([step.title, ...[stepFigures(step, name)].filter((figures) => figures.length), moment(step.time)], " · ")),
      h("p", h("a", { href: address(`${name}/cell/${step.cell}`, { at: seq, find: query.find }) }, step.cell ? `Read it in cell ${step.cell}` : "Read it in the whole transcript"))),
    step.items.length ? h(".step.call", batchItems(step, words)) : h(".step.call",
      h(".step-head", h("b", "Prompt"), h("span.note", counted(prompt.messages.length, "message"), step.repeated > 0 && `, ${integer(prompt.new.length)} of them new`)),
      wholePrompt(prompt, words),
      h(".step-head", h("b", "Reply")),
      replyView(step, words, false),
      !step.answered.length && !step.hidden && note(step.state === "pending" ? "It hasn't come yet." : "There is none.")),
    h(".card", facts([["Request", h("code", prompt.address)], ["Settings", prompt.settings && textBlock(prompt.settings[1])]]),
      !SAVED && folded("The bodies as they were sent", async () => (await load(`${name}/bodies/${seq}`)).map((turn) => turnView(turn)))),
  ];
}

// An address for a step whose cell isn't known, which leads on to that cell.
async function stepRedirect({ revision, rest: [seq] }) {
  const step = await load(`${revision.revision}/step/${seq}`);
  go(address(`${revision.revision}/cell/${step.cell}`, { at: seq }), true);
}
