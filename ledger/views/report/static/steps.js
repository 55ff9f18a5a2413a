// The steps of a transcript: requests with their replies, actions, facts and the rest.

const ROLE_TONES = { assistant: "assistant", result: "assistant", response: "assistant", error: "error", system: "system", developer: "system", tool: "tool" };
const MESSAGES_AT_ONCE = 200;
const ITEMS_AT_ONCE = 50;

// `change` is the stretch in which the text differs from the call before.
function turnView([role, text], { words, change, marks = [], isNew = false, isReply = false, fold } = {}) {
  const fresh = change ? [[...change, "fresh"]] : [];
  return h(".turn", { class: Object.hasOwn(ROLE_TONES, role) ? ROLE_TONES[role] : "user", "data-new": isNew, "data-reply": isReply },
    h(".role", h("span", role), isReply && role === "assistant" && h("span", "reply"), isNew && h("span.new", "new"), change && h("span.hint", "highlighted: what differs from the call before"), copyButton(text)),
    textBlock(text, { words, marks: [...marks, ...fresh], fold }));
}

function stepFigures(step, revision) {
  const linkTo = (seq) => h("a", { href: address(`${revision}/cell/${step.cell}`, { at: seq }) }, `#${seq}`);
  return joined([
    step.status && step.status !== 200 ? `HTTP ${step.status}` : null,
    step.input_tokens != null && `${integer(step.input_tokens)} in${step.cached_tokens ? ` (${integer(step.cached_tokens)} cached)` : ""}`,
    step.output_tokens != null && `${integer(step.output_tokens)} out`,
    step.cost_usd != null && amount("cost", step.cost_usd, step.lower_bound),
    step.seconds != null && amount("seconds", step.seconds),
    step.retry_of && [step.kind === "request" ? "retry of " : "answered as ", linkTo(step.retry_of)],
    step.reused && "reused",
    step.superseded && "tried again by a resume",
  ], " · ");
}

function stepHead(step, revision, href) {
  return h(".step-head",
    h("a.seq", { href, title: moment(step.time) }, `#${step.seq}`),
    h("b", step.kind === "action" && h("span.kind", "action "), step.title),
    step.state !== "returned" && badge(step.state),
    h("span.note", stepFigures(step, revision)));
}

function replyView(step, words, fold) {
  return [
    step.answered.map((turn) => turnView(turn, { words, fold, isReply: true })),
    step.hidden && h(".callout.violet", h("p", "The reply isn't attested, so it isn't in this page.", step.quarantine && ` It was quarantined: ${step.quarantine}.`)),
    step.lookups?.length > 0 && h("p.note.lookups", `Attestation, after ${counted(step.lookups.length, "lookup")}: `, lookupText(step.lookups.at(-1))),
  ];
}

function lookupText(record) {
  if (record.found == null) return "withheld";
  if (!record.found) return `no record${record.problem ? ` (${record.problem})` : ""}`;
  return joined([`served by ${record.model}`, record.provider && `through ${record.provider}`, record.cost_usd != null && amount("cost", record.cost_usd)], ", ");
}

// Every message of a prompt. Where some are repeated from earlier calls, the others are marked as new.
function wholePrompt(prompt, words) {
  const repeats = prompt.new.length < prompt.messages.length;
  const changes = new Map(prompt.new.map((index, at) => [index, prompt.changes[at]]));
  const view = (turn, index) => turnView(turn, { words, change: changes.get(index), isNew: repeats && changes.has(index), fold: !changes.has(index) });
  const from = Math.max(0, prompt.messages.length - MESSAGES_AT_ONCE);
  return h(".prompt", { class: repeats ? "repeats" : null },
    from > 0 && folded(`The first ${counted(from, "message")}`, () => prompt.messages.slice(0, from).map(view)),
    prompt.messages.slice(from).map((turn, at) => view(turn, from + at)),
    prompt.pictures.map(([, source]) => h("img.attached", { src: source, alt: "A picture in the prompt" })));
}

// The requests of a batch, each with its reply. Those that hold the words searched for come first.
function batchItems(step, words) {
  let [asked, answered] = [0, 0];
  const items = step.items.map(([name, prompts, replies]) => ({
    name, prompt: step.asked.slice(asked, (asked += prompts)), reply: step.answered.slice(answered, (answered += replies)),
  }));
  const matches = ({ prompt, reply }) => words.length > 0 && words.every((word) => [...prompt, ...reply].some(([, text]) => text.toLowerCase().includes(word.toLowerCase())));
  const ordered = [...items.filter(matches), ...items.filter((item) => !matches(item))];
  const view = ({ name, prompt, reply }) => h(".item", h(".step-head", h("b", h("span.kind", "batch item "), name)),
    prompt.map((turn) => turnView(turn, { words })), reply.map((turn) => turnView(turn, { words, isReply: true })));
  const from = (start) => [ordered.slice(start, start + ITEMS_AT_ONCE).map(view),
    ordered.length > start + ITEMS_AT_ONCE && folded(`${integer(ordered.length - start - ITEMS_AT_ONCE)} more items`, () => from(start + ITEMS_AT_ONCE), "rest")];
  return from(0);
}

function callStep(step, revision, words) {
  const href = step.kind === "request" ? address(`${revision}/call/${step.seq}`) : amended({ at: step.seq });
  if (step.items?.length) return [stepHead(step, revision, href), batchItems(step, words)];
  const news = () => step.asked.map((turn, at) => turnView(turn, { words, change: step.changes?.[at] }));
  const asked = h("", news());
  const showWhole = () => later(asked, async () => wholePrompt(await load(`${revision}/prompt/${step.seq}`), words));
  const toggle = () => {
    const whole = button.ariaExpanded !== "true";
    button.ariaExpanded = whole;
    whole ? showWhole() : fill(asked, news());
  };
  const button = step.repeated > 0 && h("button.quiet.earlier", { type: "button", "aria-expanded": "false", onclick: toggle }, `Whole prompt: ${counted(step.repeated, "earlier message")}`);
  if (step.kind === "request" && !step.repeated && step.asked.some(([, text]) => text.includes("[image]"))) showWhole();
  return [stepHead(step, revision, href), button, asked, replyView(step, words)];
}

// A step that is no call takes one line.
function smallStep(step, revision, words) {
  const text = step.answered[0]?.[1];
  if (step.waiting) return h(".small", h("span.kind", "poll"), h("a", { href: address(`${revision}/call/${step.seq}`) }, "The job is still running"));
  if (step.kind === "task") return h(".small", h("span.kind", "task"), h("", labelChips(step.own_labels), step.state !== "completed" && badge(step.state)));
  const recalled = step.results && [labelChips(step.own_labels), counted(step.results.length, "result"), step.results.length > 0 && ": ",
    joined(step.results.slice(-50).map((seq) => h("a", { href: address(`${revision}/step/${seq}`) }, `#${seq}`)), " ")];
  return h(".small", { class: step.title === "raised" && step.kind === "result" ? "error" : null },
    h("span.kind", step.kind === "result" ? step.title : step.kind),
    step.kind !== "result" && step.title && h("b", step.title),
    h(".content", text != null && textBlock(text, { words }), recalled));
}

function stepView(step, revision, words) {
  const isCall = ["request", "action"].includes(step.kind) && !step.waiting;
  return h("li.step", { id: `step-${step.seq}`, "data-kind": step.kind, class: isCall ? "call" : null, style: { marginLeft: `${Math.min(4, step.depth - (step.kind === "task")) * 14}px` } },
    (isCall ? callStep : smallStep)(step, revision, words));
}
