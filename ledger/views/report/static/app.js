// Shows the view that the address names, and keeps it up to date.

const VIEWS = new Map([
  ["", resultsView], ["cells", cellsView], ["cell", cellView], ["calls", callsView], ["call", callView], ["step", stepRedirect],
  ["files", filesView], ["file", fileView], ["search", searchView], ["revisions", revisionsView], ["compare", compareView],
  ["arms", compareView], ["evidence", evidenceView],
]);
const TABS = [
  ["", "Results", "arms"], ["cells", "Cells", "cell"], ["calls", "Calls", "call"], ["files", "Files", "file"],
  ["revisions", "Revisions", "compare"], ["evidence", "Evidence"],
];
const FOLLOW_EVERY_MS = 1000;
const root = document.documentElement;
const main = document.getElementById("main");
const scrolls = new Map(); // by address, for Back
let shown = { hash: null, path: null, query: {} };
let showing = 0;
let refreshTimer;
let indexing; // the revision that the server was last asked to index

function show() {
  const turn = ++showing;
  clearTimeout(refreshTimer);
  return busy(async () => {
    const where = currentAddress();
    let ledger, revision, content;
    try {
      ledger = await load("ledger");
      const name = where.revision || (ledger.opens ?? ledger.revisions.at(-1)?.name);
      if (ledger.verdict === "broken" || !name) {
        content = h(".page", verdictCard(ledger));
      } else {
        if (!where.revision) history.replaceState(null, "", address((where.path = name), where.query));
        if (!ledger.revisions.some((each) => each.name === name) || !VIEWS.has(where.view)) throw new Unavailable("This ledger has no such page.");
        revision = await load(name);
        content = await VIEWS.get(where.view)({ ...where, ledger, revision });
      }
    } catch (error) {
      content = h(".page", explain(error), h("p", h("a", { href: "#/" }, "Go to the results")));
    }
    if (turn === showing) replaceView(where, ledger, revision, content);
  });
}

function refreshSoon() {
  refreshTimer = setTimeout(show, 400);
}

function replaceView(where, ledger, revision, content) {
  const active = document.activeElement;
  const focus = active?.dataset?.focus;
  const typing = active?.matches("input") && where.path === shown.path;
  const top = scrollY;
  if (shown.hash) scrolls.set(shown.hash, top);
  if (ledger) fill(document.getElementById("bar"), barContent(where, ledger, revision));
  fill(main, content, ledger && footer(ledger));
  const again = focus && document.querySelector(`[data-focus="${CSS.escape(focus)}"]`);
  const keeps = typing && again && (active.unsent || active.value === again.value);
  if (keeps) again.replaceWith(active); // the same field, with its caret and whatever was typed meanwhile
  (keeps ? active : again || (where.path !== shown.path && main.querySelector(".search input")) || main).focus({ preventScroll: true });
  scrollView(where, top);
  document.title = visible([main.querySelector("h1")?.textContent, revision?.revision, ledger?.name].filter(Boolean).join(" · "));
  shown = { ...where, hash: location.hash };
  if (!SAVED && revision && revision.revision !== indexing) {
    indexing = revision.revision;
    findDocuments(indexing, []).catch(() => {}); // so that the index is ready before the reader searches
  }
}

// To where the reader was, or else to the step or the match that the address names.
function scrollView({ path, query }, top) {
  const target = query.at && document.getElementById(`step-${query.at}`);
  if (target) target.classList.add("target");
  const match = query.find && (target || main).querySelector("mark");
  if (path === shown.path && query.page === shown.query.page && query.at === shown.query.at) scrollTo(0, top);
  else if (history.state?.seen && scrolls.has(location.hash)) scrollTo(0, scrolls.get(location.hash));
  else if (match || target) (match || target).scrollIntoView({ block: match ? "center" : "start" });
  else scrollTo(0, 0);
  history.replaceState({ seen: true }, "");
  const list = main.querySelector(".neighbours");
  if (list) list.scrollTop = list.querySelector("[aria-current]").offsetTop - list.clientHeight / 2;
}

function barContent({ view, query }, ledger, revision) {
  const name = revision?.revision ?? ledger.revisions.at(-1)?.name;
  const [sign, , word] = VERDICTS[ledger.verdict];
  const tab = ([path, text, inner]) => h("a", { href: address(path ? `${name}/${path}` : name), "aria-current": (view === path || view === inner) && "page" }, text);
  const useful = ([path]) => !revision || !((path === "cells" && !cellCount(revision.cells)) || (revision.public && ["calls", "files"].includes(path)));
  const sameView = (to) => go(["cells", "calls", "files", "search", "revisions", "evidence"].includes(view) ? address(`${to}/${view}`, { ...query, page: null }) : address(to));
  const toggle = (text, title, pressed, act) => h("button.quiet", { type: "button", title, "data-focus": title, "aria-pressed": pressed, onclick: act }, text);
  return [
    h(".identity", h("b", ledger.name),
      name && chooser("Revision", ledger.revisions.map((each) => [each.name, `${each.name} · ${each.status}`]), name, sameView),
      h("a.badge", { class: toneOf(ledger.verdict), href: name ? address(`${name}/evidence`) : "#/" }, `${sign} ${word}`)),
    name && h("nav.tabs", { "aria-label": "Views" }, TABS.filter(useful).map(tab),
      h("a.find", { href: address(`${name}/search`, { q: query.find ?? query.q }), "data-key": "/", "aria-current": view === "search" && "page" }, "Search", h("kbd", "/"))),
    h(".switches",
      name && toggle("Exact", "Show every digit of each figure", String(Boolean(root.dataset.exact)), () => {
        root.dataset.exact = root.dataset.exact ? "" : "on";
        show();
      }),
      toggle("◐", "Light or dark", null, () => {
        const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
        root.dataset.theme = dark ? "light" : "dark";
      })),
  ];
}

function footer(ledger) {
  return h("footer.note", `Checked by sealtrail at ${moment(ledger.checked)}. `,
    SAVED ? ["This page isn't signed: to rely on it, make it yourself from the ledger with ", command("ledger report -o report.html --key author.pem"), "."] : "It is checked again whenever it changes.");
}

// A key presses the link that names it in `data-key`. In a list, j and k move from row to row.
function pressed(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const rows = [...main.querySelectorAll("[data-row]")];
  const link = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === event.key);
  const step = { j: 1, k: -1 }[event.key];
  if (event.key === "/" && main.querySelector(".search input")) main.querySelector(".search input").select();
  else if (link) link.click();
  else if (step) rows[Math.max(0, rows.indexOf(document.activeElement) + step)]?.focus();
  else if (event.key === "f") main.querySelector("input")?.focus();
  else return;
  event.preventDefault();
}

// When the ledger has changed, a view is shown afresh, unless that would disturb its reader.
async function follow(version, stale = false) {
  const trouble = document.getElementById("trouble");
  try {
    const [latest, problem] = await fetchJson("version");
    fill(trouble, problem && h("p", `This page shows the ledger as it last verified. ${problem}`));
    if (version != null && latest !== version) {
      answers.clear();
      stale = true;
    }
    version = latest;
    const reading = !getSelection().isCollapsed || document.activeElement?.matches("select") || main.querySelector("details[open], [aria-expanded=true], .unfolded");
    if (stale && (!reading || (await load("ledger")).verdict === "broken")) {
      stale = false;
      await show();
    }
  } catch (error) {
    fill(trouble, h("p", ticked(error.message)));
  }
  setTimeout(follow, FOLLOW_EVERY_MS, version, stale);
}

// Paper has no way to unfold things.
let unfoldedForPaper = [];
addEventListener("beforeprint", () => {
  unfoldedForPaper = [...main.querySelectorAll("details:not([open])")];
  unfoldedForPaper.forEach((each) => (each.make(), (each.open = true)));
});
addEventListener("afterprint", () => unfoldedForPaper.forEach((each) => (each.open = false)));
addEventListener("keydown", pressed);
addEventListener("hashchange", show);
history.scrollRestoration = "manual";
if (!SAVED) follow();
show();
