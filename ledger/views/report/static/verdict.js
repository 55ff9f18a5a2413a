// Whether the evidence holds, and how a reader can check it for themselves.

const VERDICTS = {
  holds: ["✓", "The ledger verifies", "Verified"],
  unproven: ["?", "The ledger is intact, but not proven", "Not proven"],
  broken: ["✕", "The ledger is broken", "Broken"],
};

// What each kind of event holds, for the list of what a public copy withholds.
const KINDS = {
  registration: "the command and the environment", file: "the content of files", task: "labels", schedule: "schedules",
  intent: "prompts, URLs and actions' arguments", return: "replies and actions' results", failure: "errors of calls",
  metadata: "late metadata", result: "cells' values and errors", fact: "facts", print: "printed text",
  environment: "variables", ambient: "clocks and random values", tick: "waits", source: "which sources were loaded",
  input: "the list of inputs", write: "the list of writes", output: "the list of outputs", refusal: "refused requests",
  rejection: "rejected actions", resubmission: "resubmitted actions", recall: "recalls", note: "notes",
  lookup: "later lookups", uncaptured: "unrecorded connections", worker: "cluster workers", unseen: "cancelled calls",
};

const withheldList = (ledger) => joined(ledger.withheld.map(([kind, count]) => h("span", { "data-kind": kind }, `${KINDS[kind] ?? `“${kind}” events`} (${integer(count)})`)), ", ");
const signerLine = ([signer, trusted]) => [h("code.signer", signer), " ", badge(trusted ? "trusted" : "not trusted")];

function verdictCard(ledger, revision) {
  const [sign, title] = VERDICTS[ledger.verdict];
  const findings = ledger.findings.slice(0, 300).map(({ code, path, message }) => h("p", h("code", code), path && ` (${path})`, ": ", message));
  if (ledger.verdict === "broken") {
    return h("section.verdict.bad", { id: "verdict" }, h("h2", `${sign} ${title}`), h("p", "It fails ", command("ledger verify"), ", so nothing in it is shown."), findings);
  }
  return h("section.verdict", { id: "verdict", class: toneOf(ledger.verdict) },
    h(".headline", h("h2", `${sign} ${title}`), h("span", `${counted(ledger.events, "event")} in order, under ${counted(ledger.seals.length, "seal")}`)),
    ledger.signers.map((signer) => h("p", "Signed by ", signerLine(signer))),
    revision && stampLine(ledger, revision.revision),
    findings,
    revision && howToCheck(ledger, revision));
}

const stampText = (stamp) => [stamp.time, " ", badge(stamp.trusted ? "trusted" : "unchecked")];

function stampLine(ledger, name) {
  const stamp = ledger.stamps.find(({ seal }) => seal.endsWith(`-${name}-registration.json`));
  return stamp && h("p.stamp", `A time stamp says that ${name} was registered by `, stampText(stamp), !stamp.trusted && [" Check it with ", command("--tsa-cert ROOT.pem")]);
}

function howToCheck(ledger, revision) {
  const verify = command(`ledger verify${ledger.name === "study.ledger" ? "" : ` --ledger ${ledger.name}`} --key author.pem`);
  if (revision.public) {
    return [
      h("p", "This is a ", h("b", "public copy"), ". To check it, run ", verify, " in its folder, with the author's key. A replay is not part of this verdict, and needs the original."),
      h("p.withheld", h("b", "Withheld: "), withheldList(ledger), "."),
    ];
  }
  return [
    h("p", "A replay is not part of this verdict.", revision.replay && [" To check that the code gives these results, run ", command(revision.replay)]),
    ledger.withheld.length > 0 && h("p.withheld", h("b", "Withheld from this copy: "), withheldList(ledger), "."),
  ];
}
