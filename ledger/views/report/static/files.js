// A revision's files: outputs shown as tables, pictures or text, and where each input came from.

const PREVIEW_ROWS = 10;
const PREVIEWED_UP_TO = 5_000_000;
const FILES_A_PAGE = 100;

function fileSize(bytes) {
  if (bytes == null) return "—";
  return bytes < 1000 ? counted(bytes, "byte") : bytes < 1e6 ? `${rounded(bytes / 1e3, 3)} kB` : `${rounded(bytes / 1e6, 3)} MB`;
}

const withRole = (files, role) => files.map((file, index) => ({ ...file, index })).filter((file) => file.role === role);
const fileLink = (revision, file) => h("a.path", { href: address(`${revision}/file/${file.index}`) }, file.path);

function originText(file) {
  if (file.role === "output") return `written by this revision${file.outside ? ", outside the project" : ""}`;
  const { revision, edited } = file.origin ?? {};
  if (revision) return ["written by ", h("a", { href: address(revision) }, revision), edited && [", and ", badge("edited"), " since"]];
  if (file.role === "source") return "registered before the run";
  return file.sha256 == null ? "a key file, of which only the name is kept" : file.outside ? "outside the project; no revision wrote it" : "in the project; no revision wrote it";
}

function filesTable(revision, label, files) {
  return plainTable(label, ["file", "where it came from", ["size"], "SHA-256"],
    files.map((file) => [fileLink(revision, file), originText(file), fileSize(file.size), file.sha256 && h("code", { title: file.sha256 }, `${file.sha256.slice(0, 12)}…`)]));
}

function outputsSection(revision, files) {
  const outputs = withRole(files, "output");
  const weight = (file) => (/\.(png|jpe?g|gif|webp|svg)$/i.test(file.path) ? 0 : file.size || Infinity); // figures and small summaries are the results
  const shown = outputs.filter((file) => file.stored && file.size <= PREVIEWED_UP_TO && available(`${revision}/file/${file.index}`))
    .sort((a, b) => weight(a) - weight(b)).slice(0, OUTPUTS_SHOWN);
  const card = (file) => h(".card.output", h(".titled", h("h3", fileLink(revision, file)), h("span.note", fileSize(file.size))),
    later(h(""), async () => fileBody(await load(`${revision}/file/${file.index}`), { brief: true })));
  return outputs.length > 0 && section("outputs", "Outputs", shown.map(card),
    shown.length < outputs.length && h("p", h("a", { href: address(`${revision}/files`) }, `All ${counted(outputs.length, "output")}`)));
}

function inputsSection(revision, files) {
  const inputs = files.map((file, index) => ({ ...file, index })).filter((file) => file.role === "input" || file.origin);
  return inputs.length > 0 && section("inputs", "Inputs", h(".card", filesTable(revision, "Inputs", inputs.slice(0, 20))),
    inputs.length > 20 && h("p", h("a", { href: address(`${revision}/files`) }, `All ${counted(inputs.length, "input")}`)));
}

function fileBody(file, { brief = false, asText = false, words = [] }) {
  if (file.picture) return h("img.picture", { src: file.picture[1], alt: file.path });
  if (file.base64 && !file.table) return note("It isn't text or a picture. ", h("a", { href: `data:application/octet-stream;base64,${file.base64[1]}`, download: file.path.split("/").at(-1) }, "Save it"));
  if (!file.text && !file.table) return note("The ledger holds its digest, and not its content.");
  const { table } = file;
  if (!table || (asText && file.text)) return h(".console", textBlock(file.text[1], { words, fold: brief }));
  const beside = h(".listed", facts(table.beside.slice(0, brief ? PREVIEW_ROWS : undefined).map(([name, text]) => [name, textBlock(text)])));
  if (!brief) return [beside, dataTable(table, "row")];
  return [beside, rowsTable(prepared(table), [...table.ids.slice(0, PREVIEW_ROWS).keys()], { label: file.path, sortable: false }),
    table.total > PREVIEW_ROWS && note(`The first ${PREVIEW_ROWS} of ${counted(table.total, "row")}.`)];
}

async function filesView({ revision, query }) {
  const name = revision.revision;
  const files = (await load(`${name}/files`)).map((file, index) => ({ ...file, index }));
  const page = pageOf(query.page, files.length, FILES_A_PAGE);
  const part = (role, title) => {
    const some = onPage(files, FILES_A_PAGE, page).filter((file) => file.role === role);
    return some.length > 0 && section(`${role}s`, title, h(".card", filesTable(name, title, some)));
  };
  return h(".page", h("h1", "Files"), !files.length && h("p.empty", revision.public ? "A public copy withholds its files." : "This revision has no files."),
    part("output", "Outputs"), part("input", "Inputs"), part("source", "Sources"), pager(files.length, FILES_A_PAGE, page));
}

async function fileView({ revision, rest: [index], query }) {
  const name = revision.revision;
  const listed = (await load(`${name}/files`))[index];
  const file = listed?.stored === false ? { path: listed.path } : await load(`${name}/file/${index}`);
  const asText = query.as === "text" && Boolean(file.text);
  return h(".page", { class: file.table && !asText ? "wide" : null },
    h(".turning", h("a", { href: address(`${name}/files`), "data-key": "u" }, "↑ All files"),
      file.table && file.text && h("a.button", { href: amended({ as: asText ? null : "text" }) }, asText ? "As a table" : "As text")),
    h("header.subject", h("h1", h("code", file.path)), note(joined([listed.role, originText(listed), fileSize(listed.size), listed.sha256 && h("code", listed.sha256)], " · "))),
    h(file.table && !asText ? "" : ".card", fileBody(file, { asText, words: searchTerms(query.find).words })));
}
