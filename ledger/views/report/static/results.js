// The first screen: the verdict, the question and the result.

const STOP_REASONS = {
  attestation: "A reply couldn't be shown to come from the registered model.",
  missing_cells: "Too many cells are missing.",
  ambiguous: "A call may or may not have reached its provider.",
  budget: "Its budget ran out.",
};
const OUTPUTS_SHOWN = 8;

const cellCount = (cells) => Object.values(cells).reduce((sum, count) => sum + count, 0);
const statusCounts = (cells) => Object.entries(cells).map(([status, count]) => `${integer(count)} ${spaced(status)}`).join(", ");

async function resultsView({ ledger, revision, query }) {
  const name = revision.revision;
  const grouping = Math.max(0, revision.groupings.findIndex((by) => (by.join(",") || ",") === query.by));
  const [results, files] = await Promise.all([load(`${name}/results/${grouping}`), load(`${name}/files`)]);
  const hasCells = cellCount(revision.cells) > 0;
  return h(".page",
    verdictCard(ledger, revision),
    question(ledger, revision),
    tiles(revision),
    revision.unpriced.length > 0 && note(`No price is known for ${revision.unpriced.join(", ")}.`),
    revision.uncaptured?.length > 0 && note("Some of its connections weren't recorded, so these totals are lower bounds."),
    (hasCells || results.scores.length > 0) && await scoresSection(revision, results, grouping, query),
    hasCells && armsSection(revision, results),
    !hasCells && !revision.public && revision.calls.intents > 0 && section("usage", "Calls by model and step", later(h("", note("Reading the prompts…")), () => usageTable(name))),
    outputsSection(name, files),
    !revision.public && later(h(""), () => printedSection(name)),
    inputsSection(name, files),
    spendingSection(revision, results),
    registrationSection(revision));
}

const standing = ({ current, retired, status }) => status !== "open" && [badge(retired ? "retired" : current ? "current" : "not current"), " "];

function question(ledger, revision) {
  const { revision: name, status, stop_reason: reason } = revision;
  const why = revision.why.length ? revision.why : [STOP_REASONS[reason]];
  const troubles = ["ambiguous", "unsent", "quarantined", "late"].filter((state) => revision.calls[state] > 0);
  return h("header.question",
    h("h1", { dir: "auto" }, revision.question ?? (revision.command ? h("code", revision.command) : "No question was registered")),
    h("p.standing", h("b", name), " ", badge(status), " ", ledger.revisions.length > 1 && standing(ledger.revisions.find((each) => each.name === name)), revision.simulated && [badge("simulated"), " "],
      h("span.note", joined([revision.simulated && "Its model is simulated, so these results say nothing of any real model", revision.models.join(", ") || null, moment(revision.registered)], " · "))),
    !revision.estimable && h(".callout", { id: "why", class: toneOf(status) },
      h("p", h("b", status === "open" ? `${name} is still open` : `${name} froze`, reason && ` (${spaced(reason)})`, ". "), joined(why, " ")),
      h("p", "It is not estimable, so this page shows counts and no means.", troubles.length > 0 && !revision.public && [" See the ",
        joined(troubles.map((state) => h("a", { href: address(`${name}/calls`, { filter: `status=${state}` }) }, `${state} calls`)), ", "), "."])),
    revision.retired && h(".callout.warn", h("p", h("b", `${name} is retired.`), " Its author withdrew it.")),
    revision.edited_inputs.length > 0 && h(".callout.warn", { id: "edited" },
      revision.edited_inputs.slice(0, 20).map((each) => h("p", "Its input ", h("code", each.path), ` was edited after ${each.revision} wrote it.`))),
    revision.unanswered_in_jobs > 0 && h(".callout.warn", h("p", `${counted(revision.unanswered_in_jobs, "request")} in batches got no answer.`)),
    revision.unanswered && h(".callout.warn", h("p", "A model request outside every cell went unanswered, so the scores recorded there don't count.")));
}

function tiles(revision) {
  const { cells, calls, used, revision: name } = revision;
  const tile = (key, value, caption, href) => h(href ? "a.tile" : ".tile", { href, "data-figure": key }, h("b", value), h("span", caption));
  const outOf = (part, whole) => (whole == null ? amount("count", null) : [figure(part), h("small", " of ", figure(whole))]);
  return h(".tiles",
    cellCount(cells) > 0 && tile("cells", outOf(cells.completed ?? 0, cellCount(cells)), "cells completed", address(`${name}/cells`)),
    tile("returns", outOf(calls.returns, calls.intents), "requests returned", !revision.public && address(`${name}/calls`)),
    AMOUNTS.filter(([key]) => !["calls", "seconds"].includes(key)).map(([key, caption]) => tile(key, usedAmount(used, key), caption)),
    calls.reused > 0 && tile("reused", figure(calls.reused), "replies reused"),
    calls.redrawn > 0 && tile("redrawn", figure(calls.redrawn), "drawn again, and answered differently before"));
}

async function scoresSection(revision, results, grouping, query) {
  const { groups, baselines, by } = results;
  const place = `${revision.revision}/results/${grouping}`;
  const baseline = baselines.find((index) => groups[index].name === query.against) ?? baselines[0];
  const compare = async (at) => {
    const from = [baseline, ...baselines].find((index) => groups[index]?.scores[at].n) ?? baseline; // a baseline may lack a score
    const linkOf = (index) => available(`${place}/${from}/${index}`) && address(`${revision.revision}/arms/${grouping}/${from}/${index}`);
    return from != null && { baseline: from, differences: await load(`${place}/${from}`), linkOf };
  };
  const comparisons = await Promise.all(results.scores.map((_, at) => compare(at)));
  const anyPairs = comparisons.some((each) => each && each.differences.some((group) => group?.pairs));
  const flat = (at) => new Set(groups.flatMap((group) => [...group.scores[at].dots, ...(typeof group.scores[at].mean === "string" ? [NaN] : [])])).size === 1; // such a score goes last
  const groupings = revision.groupings.map((each) => [each.join(","), each.join(" and ") || "nothing"]);
  return h("section", { id: "scores" },
    h(".titled", h("h2", "Scores", by.length > 0 && ` by ${by.join(" and ")}`), h(".tools",
      groupings.length > 1 && chooser("Group by", groupings, by.join(","), (chosen) => go(amended({ by: chosen || ",", against: null }))),
      anyPairs && baselines.length > 1 && chooser("Compare with", baselines.map((index) => [groups[index].name, groups[index].name]), groups[baseline].name, (against) => go(amended({ against }))))),
    [...results.scores.keys()].sort((a, b) => flat(a) - flat(b)).map((at) => scoreCard(revision, results, at, anyPairs && comparisons[at])),
    !results.scores.length ? note("No score was recorded.") : !revision.estimable ? note("Not estimable: these are counts only.") : note(
      "Means with 95% Student-t intervals. Only completed cells count: a missing cell is never a zero. ",
      anyPairs ? ticked("A paired difference is the mean over cells that agree in their other labels, as `ledger diff` gives it.") : baseline != null && "No two cells of different groups agree in their other labels, so there are no paired differences."));
}

function cellsLink(revision, group, more = {}) {
  const filter = group.labels.map(([label, value]) => quoted(`${label}=${value ?? ""}`)).join(" ");
  return cellCount(group.cells) ? h("a", { href: address(`${revision.revision}/cells`, { filter, ...more }) }, group.name) : group.name;
}

function scoreCard(revision, { groups, scores, by }, at, comparison) {
  const name = scores[at];
  const rows = groups.map((group, index) => ({ group, index, ...group.scores[at] })).filter((row) => row.n || row.missing || row.excluded);
  if (!revision.estimable) {
    return h(".card", { "data-score": name }, h("h3", name), plainTable(name, [by.join(" · "), ["n"], ["missing cells"]], rows.map((row) => [cellsLink(revision, row.group), figure(row.n), figure(row.missing)])));
  }
  const binary = rows.every((row) => row.dots.every((dot) => dot === 0 || dot === 1));
  const scale = axis(rows.flatMap((row) => [row.mean, ...(row.interval ?? []), ...(binary ? [0, 1] : row.dots)]));
  const digits = digitsFor(rows.map((row) => row.mean));
  const range = (interval, show) => interval && interval[0] !== interval[1] && h("span.range", "(", show(interval[0]), " to ", show(interval[1]), ")");
  const difference = (index) => {
    if (index === comparison.baseline) return h("span.range", "compared with this");
    const paired = new Map(comparison.differences[index]?.scores).get(name);
    if (paired?.difference == null) return h("span.range", "no pairs");
    const clear = paired.interval && paired.interval[0] * paired.interval[1] > 0;
    const href = comparison.linkOf(index);
    return [
      h("b", { class: clear ? "clear" : null }, signed(paired.difference)), " ", range(paired.interval, (end) => signed(end, digitsFor(paired.interval))), " ",
      h(href ? "a.pairs" : "span.pairs", { href, title: paired.same ? "Every pair is equal" : null }, counted(paired.pairs, "pair")),
    ];
  };
  const line = (row) => h(".line", { role: "row" },
    h(".name", { role: "rowheader", dir: "auto" }, cellsLink(revision, row.group, { sort: `+${name}` })),
    h(".plot", { role: "cell" }, estimateMarks(scale, binary ? { ...row, dots: [] } : row)),
    h(".value", { role: "cell" }, h("b", figure(row.mean, digits)), " ", range(row.interval, (end) => figure(end, Math.max(digits, digitsFor(row.interval))))),
    h(".size", { role: "cell" }, h("span.phone", "n = "), figure(row.n), row.missing > 0 && h("span.missing", figure(row.missing), " missing")),
    comparison && h(".difference", { role: "cell" }, difference(row.index)));
  const head = (className, ...text) => h(className, { role: "columnheader" }, text);
  return h(".card.score", { role: "table", "aria-label": name, "data-score": name, class: comparison ? "paired" : null },
    h(".line.head", { role: "row" }, head(".name", h("h3", name)), head(".plot", tickLabels(scale)), head(".value", "mean, 95% interval"), head(".size", "n"),
      comparison && head(".difference", "paired difference, 95% interval")),
    rows.map(line));
}

function armsSection(revision, { groups, by }) {
  const extras = ["actions", "rejections", "abstentions"].filter((key) => revision[key] > 0);
  const amounts = AMOUNTS.filter(([key]) => key !== "seconds");
  const row = (group) => [
    cellsLink(revision, group),
    [statusBar(group.cells), h("span.statuses", statusCounts(group.cells) || "no cell")],
    ...amounts.map(([key]) => usedAmount(group.used, key)),
    ...extras.map((key) => figure(group[key])),
  ];
  return section("arms", ["Cells and use", by.length > 0 && ` by ${by.join(" and ")}`],
    h(".card", plainTable("Cells and use", [by.join(" · "), "cells", ...amounts.map(([, caption]) => [caption]), ...extras.map((key) => [key])], groups.map(row))));
}

async function usageTable(name) {
  const rows = (await load(`${name}/usage`)).map((each) => [
    each.model ?? "—",
    [each.program && [h("code", each.program), " "], h("a.clamp", { href: address(`${name}/call/${each.first}`) }, !each.opening.trim() ? "various prompts" : `${each.opening.trimEnd()}…`)],
    figure(each.requests), figure(each.failed),
    ...AMOUNTS.slice(1).map(([key]) => usedAmount(each.used, key)),
  ]);
  return h(".card", plainTable("Calls by model and step", ["model", "step, by how its prompts open", ["requests"], ["not answered"], ...AMOUNTS.slice(1).map(([, caption]) => [caption])], rows));
}

async function printedSection(name) {
  const prints = ((await loadOrNull(`${name}/cell/0`))?.steps ?? []).filter(([, kind]) => kind === "print");
  const last = (await Promise.all(prints.slice(-30).map(([seq]) => loadOrNull(`${name}/step/${seq}`)))).filter(Boolean);
  return last.length > 0 && section("printed", last.length < prints.length ? "The end of what it printed" : "What it printed",
    h(".card.console", textBlock(last.map((step) => step.answered[0][1]).join("\n"))));
}

function spendingSection(revision, results) {
  const { accounting, budget } = revision;
  const held = Object.values(accounting.outstanding).some((value) => value !== 0);
  const row = ([key, caption, kind]) => {
    const [actual, outstanding, ceiling] = [accounting.actual[key], accounting.outstanding[key], budget[key]];
    const parts = [[actual, "accent", "used"], [outstanding, "amber", "outstanding"]];
    return [caption, usedAmount(revision.used, key), ...(held ? [amount(kind, outstanding)] : []),
      ceiling == null ? "—" : typeof ceiling === "string" ? ceiling : amount(kind, ceiling), ceiling > 0 && bar(parts, Math.max(Number(ceiling), actual + outstanding))];
  };
  const timed = results.groups.filter((group) => group.time);
  const longest = Math.max(...timed.map((group) => group.time.wall));
  const categories = Object.entries(TIME_TONES).filter(([category]) => timed.some((group) => group.time[category]));
  const timeRow = ({ name, time }) => [name, bar(categories.map(([category, tone]) => [time[category], tone, `${category}: ${time[category]} s`]), longest), amount("seconds", time.wall)];
  return section("spending", "Budget and time",
    h(".two",
      (held || Object.keys(budget).length > 0) && h(".card", { id: "budget" }, h("h3", "Budget"), plainTable("Budget", ["", ["used"], ...(held ? [["outstanding"]] : []), ["ceiling"], ""], AMOUNTS.map(row)),
        held && note("Outstanding is what calls with no known usage may have used.")),
      timed.length > 0 && h(".card", { id: "time" }, h("h3", "Wall time, summed over cells"), legend(categories.map(([category, tone]) => [tone, category])),
        plainTable("Wall time", [results.by.join(" · "), "", ["wall"]], timed.map(timeRow)),
        folded("By category", () => plainTable("Seconds", ["", ...categories.map(([category]) => [category])],
          timed.map(({ name, time }) => [name, ...categories.map(([category]) => amount("seconds", time[category]))]))))),
    later(h(""), async () => {
      const timeline = await load(`${revision.revision}/timeline`);
      return timeline.total > 0 && h(".card", { id: "timeline" }, h("h3", "Timeline of calls"), timelineChart(timeline, revision.revision, !revision.public),
        revision.public && note("In a public copy, an action, an answer and an error reply look alike."));
    }));
}
