// Searching a revision's prompts, replies, actions, facts, printed text and files.

const HITS_A_PAGE = 25;
const LABEL_EDGE = "\x1f"; // it stands on both sides of each label in the searched text

// A word such as `arm=control` asks for that whole label, if the revision has a label of that name.
function searchTerms(typed, labelNames = []) {
  const terms = wordsOf(typed);
  const isLabel = (word) => labelNames.some((name) => word.startsWith(`${name}=`));
  return { words: terms.filter((word) => !isLabel(word)), needles: terms.map((word) => (isLabel(word) ? LABEL_EDGE + word + LABEL_EDGE : word)) };
}

async function searchView({ ledger, revision, query }) {
  const name = revision.revision;
  const { words, needles } = searchTerms(query.q, revision.labels);
  const found = await findDocuments(name, needles);
  if (!found.whole) refreshSoon();
  const hits = needles.length ? [...found.hits.filter((number) => number > 0).sort((a, b) => a - b), ...found.hits.filter((number) => number < 0)] : [];
  const page = pageOf(query.page, hits.length, HITS_A_PAGE);
  const others = ledger.revisions.filter((each) => each.name !== name).slice(-12);
  const items = await Promise.all(onPage(hits, HITS_A_PAGE, page).map((number) => (number < 0 ? fileHit : stepHit)(name, number, words, query.q)));
  return h(".page.narrow",
    h(".tools.search", queryField("q", `Search ${name}`, `Search ${name}: words, "a phrase", label=value`, { page: null })),
    h(".titled",
      h("span.note", { role: "status", id: "matches", "data-whole": found.whole }, needles.length > 0 && counted(hits.length, "match", "matches"),
        !found.whole && ` (still indexing: ${integer(found.searched)} of ${integer(found.total)} so far)`),
      needles.length > 0 && others.length > 0 && h("span.note", "Search in ", joined(others.map((each) => h("a", { href: address(`${each.name}/search`, { q: query.q }) }, each.name)), ", "))),
    found.whole && found.searched < found.total && leftOut(`This saved page searches ${integer(found.searched)} of ${integer(found.total)} steps and files. \`ledger view\` searches them all.`),
    !needles.length && h("p.empty", "Finds the calls, actions, facts, printed lines and files that hold every word, in any case and also inside longer words. A message that later prompts repeat is found where it first appears."),
    h("ol.hits", items),
    pager(hits.length, HITS_A_PAGE, page));
}

function hitView(href, head, turns, words) {
  const lines = turns.map(([role, text]) => [role, snippets(text, words)]).filter(([, found]) => found.length);
  const shown = lines.length ? lines.slice(0, 4) : turns.slice(-1).map(([role, text]) => [role, shortened(text, 240)]);
  return h("li", h("a.hit-card", { href, "data-row": true, "data-focus": href }, h(".step-head", head), shown.map(([role, text]) => h("p", role && h("span.kind", role), " ", text))));
}

async function stepHit(revision, seq, words, find) {
  const step = await load(`${revision}/step/${seq}`);
  const title = step.title ?? "";
  const head = [h("span.seq", `#${seq}`), h("b", step.kind !== "request" && h("span.kind", `${step.kind} `), marked(title, hitMarks(title, words))),
    step.state && step.state !== "returned" && badge(step.state), labelChips(step.labels)];
  return hitView(address(`${revision}/cell/${step.cell}`, { at: seq, find }), head, [...step.asked, ...step.answered], words);
}

async function fileHit(revision, number, words, find) {
  const [files, file] = await Promise.all([load(`${revision}/files`), load(`${revision}/file/${-1 - number}`)]);
  const head = h("b", h("span.kind", `${files[-1 - number].role} `), marked(file.path, hitMarks(file.path, words)));
  return hitView(address(`${revision}/file/${-1 - number}`, { find, as: "text" }), head, file.text ? [["", file.text[1]]] : [], words);
}
