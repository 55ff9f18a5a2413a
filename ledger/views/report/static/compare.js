// All revisions, and two revisions or two arms side by side, down to the words of one cell's replies.

const CALLS_A_PAGE = 25;

async function revisionsView({ ledger, revision }) {
  const row = (each, at) => {
    const own = each.name === revision.revision;
    const before = ledger.revisions[at - 1]?.name;
    const [requests, used] = own ? [revision.calls.intents, revision.used] : [each.requests, each.used];
    return [
      h("a", { href: address(each.name), "data-row": true }, h(own ? "b" : "span", each.name)),
      [badge(each.status), " ", standing(each), each.reason && h("span.note", ` ${spaced(each.reason)}`)],
      moment(each.time), each.command && h("code", each.command), amount("count", requests), usedAmount(used, "cost_usd"),
      before && available(`${before}/compare/${each.name}`) && h("a", { href: address(`${before}/compare/${each.name}`) }, `changes from ${before}`),
    ];
  };
  const names = ledger.revisions.map((each) => each.name);
  const at = names.indexOf(revision.revision);
  return h(".page", h(".titled", h("h1", "Revisions"), names.length > 1 && comparisonChooser(ledger, names[at ? at - 1 : 0], names[at || 1], true)),
    note("Every attempt in this ledger, whether or not it completed."),
    h(".card", plainTable("Revisions", ["revision", "status", "registered", "command", ["requests"], ["cost"], ""], ledger.revisions.map(row))));
}

function comparisonChooser(ledger, left, right, withButton = false) {
  const options = ledger.revisions.map(({ name }) => [name, name]);
  const open = () => go(address(`${left}/compare/${right}`));
  const choose = (set) => (name) => {
    set(name);
    if (!withButton) open();
  };
  return h(".tools", chooser("From", options, left, choose((name) => (left = name))), chooser("to", options, right, choose((name) => (right = name))),
    withButton && h("button", { type: "button", onclick: open }, "Compare"));
}

// #/r1/compare/r2 and #/r1/arms/GROUPING/LEFT/RIGHT. One more part names a pair of cells.
async function compareView({ ledger, revision, view, rest, query }) {
  const ofArms = view === "arms";
  const [sides, [pair]] = [rest.slice(0, ofArms ? 3 : 1), rest.slice(ofArms ? 3 : 1)];
  const path = [revision.revision, view, ...sides].join("/");
  const found = await load([revision.revision, ofArms ? "results" : view, ...sides].join("/"));
  const idText = (id) => [...new Set(id.split("-").filter((each) => each !== "none"))].join(" / ");
  if (pair) {
    const content = await orExplained(pairContents(found, pair.split("-"), query));
    return withNeighbours(found.pairs, pair, { list: path, item: path, noun: "pair", query, idText: (id) => `#${idText(id)}` }, content);
  }
  return h(".page",
    h(".titled", h("h1", `${found.names[0]} → ${found.names[1]}`), !ofArms && comparisonChooser(ledger, ...found.revisions)),
    h(".callout", { id: "summary", class: found.verdict === "same" ? "good" : "accent" }, h("p", found.summary)),
    found.sections.length > 0 && h(".card", { id: "changes" }, facts(found.sections.map((part) => [part.name, [part.items.map(changeView), part.left_out > 0 && note(`and ${integer(part.left_out)} more`)]]))),
    found.notes.map((text) => note(text)),
    found.pairs.total > 0 && section("pairs", "Cells side by side", dataTable(found.pairs, "pair", { linkOf: (id) => address(`${path}/${id}`, tableQuery(query)), idText })));
}

function changeView({ text, detail, file }) {
  const line = (each) => h(file && each[0] === "+" ? "ins" : file && each[0] === "-" ? "del" : "span", each);
  return detail.length ? h("details.change-item", { open: file && detail.length <= 12 }, h("summary", text), h(".detail", { class: file ? "data" : null }, detail.map(line))) : h("p.change-item", text);
}

async function pairContents({ names, revisions }, ids, query) {
  const cells = await Promise.all(ids.map((id, side) => (id === "none" ? null : load(`${revisions[side]}/cell/${id}`))));
  const calls = cells.map((cell) => (cell?.steps ?? []).filter(([, kind]) => kind === "request" || kind === "action"));
  const rows = aligned(...calls, ([, kind]) => kind);
  const page = pageOf(query.page, rows.length, CALLS_A_PAGE);
  const stepsOf = (row) => Promise.all(row.map((call, side) => call && load(`${revisions[side]}/step/${call[0]}`)));
  const head = (cell, side) => h("header.subject",
    h("h2", names[side], " ", cell?.status && badge(cell.status)),
    cell ? [labelChips(cell.labels), h("p", h("a", { href: address(`${revisions[side]}/cell/${cell.id}`) }, cell.id ? `Cell ${cell.id}` : "Outside every cell")), cell.error && h(".callout.bad", textBlock(cell.error))] : note("It has no such cell."));
  const values = cells.map((cell) => [
    ...(cell?.scores ?? []).map((score) => [["score", score.name, ...score.within.map((label) => label.join("="))].join(" "), String(score.value)]),
    ...(cell?.facts ?? []).map(({ last: [name, text] }) => [`fact ${name}`, text]),
  ]);
  const valueRows = aligned(...values, ([name]) => name).slice(0, 200);
  const valueRow = (row) => {
    const marks = row[0] && row[1] ? differenceMarks(row[0][1], row[1][1]) : [[], []];
    return h(".sides", row.map((each, side) => h(".small", each && [h("span.kind", each[0]), h(".content", textBlock(each[1], { marks: marks[side] }))])));
  };
  return [
    h(".sides", cells.map(head)),
    valueRows.length > 0 && h(".card.values", valueRows.map(valueRow)),
    await Promise.all(onPage(rows, CALLS_A_PAGE, page).map((row) => orExplained(stepsOf(row).then((steps) => stepsSideBySide(steps, revisions))))),
    pager(rows.length, CALLS_A_PAGE, page),
  ];
}

function stepsSideBySide(steps, revisions) {
  const turnRows = (part) => aligned(...steps.map((step) => step?.[part] ?? []), (turn) => turn.join("\n")).map(([left, right]) => {
    const isReply = part === "answered";
    if (left && right && left.join("\n") === right.join("\n")) return h(".same", turnView(left, { isReply }), h("span.hint", "the same on both sides"));
    const comparable = steps.every((step) => step && !(isReply && step.hidden));
    const marks = comparable ? differenceMarks(left?.[1] ?? "", right?.[1] ?? "") : [[], []];
    return h(".sides", [left, right].map((turn, side) => (turn ? turnView(turn, { marks: marks[side], isReply }) : h(""))));
  });
  const hrefOf = (step, side) => address(`${revisions[side]}/cell/${step.cell}`, { at: step.seq });
  return h(".step.call",
    h(".sides", steps.map((step, side) => (step ? stepHead(step, revisions[side], hrefOf(step, side)) : h(".step-head", h("span.note", "no such call"))))),
    turnRows("asked"), turnRows("answered"),
    steps.some((step) => step?.hidden) && h(".sides", steps.map((step) => h("", step?.hidden && replyView(step)))));
}
