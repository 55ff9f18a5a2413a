// Where the page's answers come from: inside the file when it is saved, and from `ledger view` when it is served.

class Unavailable extends Error {}

const SAVED = JSON.parse(document.getElementById("answers").textContent);
const NOT_SAVED = "This isn't in the saved page, whose size is limited. `ledger view` has all that the ledger holds.";
const MOST_KEPT = 3000;
const MOST_AT_ONCE = 100;
const answers = new Map();
let asking = [];

function load(name) {
  if (!answers.has(name)) {
    if (answers.size > MOST_KEPT) answers.clear();
    const answer = SAVED ? savedAnswer(name) : fetchSoon(name);
    answers.set(name, answer);
    answer.catch(() => answers.delete(name));
  }
  return answers.get(name);
}

const available = (name) => !SAVED || Object.hasOwn(SAVED.answers, name);
const loadOrNull = (name) => load(name).catch((error) => (SAVED ? null : Promise.reject(error)));

async function savedAnswer(name) {
  if (!available(name)) throw new Unavailable(NOT_SAVED);
  const expand = (value) => {
    if (Array.isArray(value)) return value.map(expand);
    if (value === null || typeof value !== "object") return value;
    return "$" in value ? SAVED.turns[value.$] : Object.fromEntries(Object.entries(value).map(([key, each]) => [key, expand(each)]));
  };
  return expand(SAVED.answers[name]);
}

// The names that are asked for together go in one request.
function fetchSoon(name) {
  if (!asking.length) queueMicrotask(fetchAsked);
  return new Promise((resolve, reject) => asking.push({ name, resolve, reject }));
}

function fetchAsked() {
  while (asking.length) {
    const batch = asking.splice(0, MOST_AT_ONCE);
    fetchJson(`data?${new URLSearchParams(batch.map(({ name }) => ["name", name]))}`).then(
      (found) => batch.forEach((each, at) => ("problem" in found[at] ? each.reject(new Unavailable(found[at].problem)) : each.resolve(found[at].answer))),
      (error) => batch.forEach((each) => each.reject(error)),
    );
  }
}

async function fetchJson(address) {
  const response = await fetch(address).catch(() => null);
  if (!response?.ok) throw new Unavailable("`ledger view` doesn't answer. Start it again, and open the address that it prints.");
  return response.json();
}

// The numbers of the steps and files that hold every word: {hits, searched, total, whole}.
async function findDocuments(revision, words) {
  if (!SAVED) {
    const [found] = await fetchJson(`data?${new URLSearchParams([["name", `${revision}/search`], ...words.map((word) => ["word", word])])}`);
    if ("problem" in found) throw new Unavailable(found.problem);
    return found.answer;
  }
  const index = await load(`${revision}/documents`);
  index.texts ??= index.documents.map(([, turns]) => turns.map(([, text]) => text).join("\n").toLowerCase());
  const lowered = words.map((word) => word.toLowerCase());
  const hits = index.documents.filter((_, at) => lowered.every((word) => index.texts[at].includes(word))).map(([number]) => number);
  return { hits, searched: index.documents.length, total: index.total, whole: true };
}
