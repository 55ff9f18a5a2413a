// Every view has an address after the "#", such as #/r1/cells?filter=arm%3Dcontrol&sort=-cost.

function currentAddress() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/s);
  const [revision, view, ...rest] = path.split("/");
  return { path, revision, view: view ?? "", rest, query: Object.fromEntries(new URLSearchParams(query)) };
}

function address(path, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== "")).toString();
  return `#/${path}${given && `?${given}`}`;
}

// This view's address with some of its query changed.
function amended(changes) {
  const { path, query } = currentAddress();
  return address(path, { ...query, ...changes });
}

// Goes to an address. With `replace`, Back skips the one that is left, which suits typing.
function go(target, replace = false) {
  history[replace ? "replaceState" : "pushState"](null, "", target);
  return show();
}

// Splits what was typed into words. Quotes keep spaces, as in: name="two words" "a phrase".
function wordsOf(text) {
  return ((text ?? "").match(/(?:[^\s"]+|"(?:[^"\\]|\\.)*"?)+/gs) ?? [])
    .map((word) => word.replace(/"((?:[^"\\]|\\.)*)"?/gs, (_, inside) => inside.replace(/\\(["\\])/g, "$1")))
    .filter(Boolean);
}

const quoted = (text) => (/^[^\s"]+$/.test(text) ? text : `"${text.replace(/["\\]/g, "\\$&")}"`);

// A field that puts what is typed into the address. Enter goes on to the first row that it finds.
function queryField(name, label, placeholder, reset = {}) {
  let timer;
  const apply = async () => {
    clearTimeout(timer);
    if (field.isConnected && field.unsent) {
      field.unsent = false;
      await go(amended({ [name]: field.value, ...reset }), true);
    }
  };
  const typed = (event) => {
    clearTimeout(timer);
    field.unsent = true;
    if (!event.isComposing) timer = setTimeout(apply, 120);
  };
  const leave = (event) => {
    if (event.isComposing || !["Enter", "ArrowDown", "Escape"].includes(event.key)) return;
    event.preventDefault();
    busy(async () => {
      await apply();
      (event.key === "Escape" ? main : main.querySelector("[data-row]"))?.focus({ preventScroll: true });
    });
  };
  const field = h("input", { type: "search", name, "data-focus": name, "aria-label": label, placeholder, autocomplete: "off", spellcheck: "false" });
  for (const kind of ["input", "compositionend"]) field.addEventListener(kind, typed);
  field.addEventListener("keydown", leave);
  field.value = currentAddress().query[name] ?? "";
  return field;
}

// Links to the page before and after. `page` counts from 1.
function pager(count, size, page, name = "page") {
  const pages = Math.ceil(count / size);
  if (pages <= 1) return null;
  const link = (to, text, key) => (to >= 1 && to <= pages && to !== page
    ? h("a.button", { href: amended({ [name]: to, at: null }), "data-key": key, "data-focus": text }, text) : h("span.button.off", text));
  const range = `${integer((page - 1) * size + 1)}–${integer(Math.min(count, page * size))} of ${integer(count)}`;
  return h("nav.pager", { "aria-label": "Pages" }, link(1, "First"), link(page - 1, "← Earlier", "["), h("span.note", range), link(page + 1, "Later →", "]"), link(pages, "Last"));
}

const pageOf = (asked, count, size) => Math.max(1, Math.min(Math.ceil(count / size), Math.floor(asked) || 1));
const onPage = (items, size, page) => items.slice((page - 1) * size, page * size);
