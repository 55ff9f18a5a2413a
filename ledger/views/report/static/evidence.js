// What was registered, the seals, and what they do and don't show.

function registrationSection(revision) {
  const prose = (text) => text && h(".prose", { dir: "auto" }, text);
  const route = (each) => h("p", `Through ${each.via}${each.host ? ` at ${each.host}` : ""}, looked up ${each.poll.join(", ")} s after a return. `,
    each.models.map(([asked, accepted]) => [h("code", asked), " must be ", h("code", accepted), ". "]));
  const lookupLine = (lookup) => h("p", `Call #${lookup.call}, at ${moment(lookup.time)}: `, lookupText(lookup));
  return section("registration", "As registered", h(".card", facts([
    ["Hypothesis", prose(revision.hypothesis)],
    ["Methods", prose(revision.methods)],
    ["Limitations", revision.limitations.length ? revision.limitations.map(prose) : "None were stated."],
    ["Registered", `${moment(revision.registered)} by the author's clock, before its first call`],
    ["Attestation", revision.attest.map(route)],
    ["Stop rules", joined(revision.stop_rules.map(([rule, value]) => h("code", `${rule} = ${value}`)), ", ")],
    ["Not recorded", revision.uncaptured?.length > 0 && `The study also connected to ${revision.uncaptured.join(", ")}. That traffic isn't in the ledger.`],
    ["Unblinded", revision.unblinded && "The author recorded a look at this revision's quarantined replies."],
    ["Later lookups", revision.lookups.map(lookupLine)],
    ["Notes", revision.notes.map((each) => h("p", h("span.note", `${moment(each.time)}: `), each.text ?? "withheld"))],
  ])));
}

async function evidenceView({ ledger, revision }) {
  const { environment, calls } = revision;
  const counts = Object.entries({ ...calls, actions: revision.actions, restarts: revision.restarts }).filter(([, count]) => count);
  return h(".page",
    verdictCard(ledger, revision),
    section("seals", "Seals", h(".card",
      facts([
        ["Head", h("code", ledger.head)],
        ["Sealed", `${integer(ledger.sealed_events)} of ${counted(ledger.events, "event")}`],
      ]),
      plainTable("Seals", ["seal", ["events"], "signed, by the author's clock", ledger.stamps.length > 0 && "time stamp", "SHA-256 of its statement"],
        ledger.seals.map((seal) => [seal.name, figure(seal.events), moment(seal.time), ledger.stamps.filter((stamp) => stamp.seal.endsWith(seal.name)).map(stampText), h("code", seal.digest)])))),
    section("environment", `How ${revision.revision} ran`, h(".card", facts([
      ["Calls", counts.map(([name, count]) => `${integer(count)} ${name}`).join(", ")],
      ...(environment ? [
        ["Command", command(`ledger run ${revision.command}`)],
        ["Interpreter", `${environment.python} on ${environment.platform}`],
        ["Files", environment.watched ? "The kernel reported each file that it opened." : "No kernel watch ran, so files that only C code or other programs read may be missing."],
        ["Git commit", environment.git_commit && h("code", environment.git_commit)],
        ["Seed", environment.seed],
        ["Reuse", environment.reuse && `${counted(calls.reused, "reply", "replies")} taken from ${environment.reuse}`],
        ["Packages", folded(counted(environment.packages.length, "package"), () => h("p", environment.packages.map((each) => each.join(" ")).join(", ")))],
      ] : [["Command", "The command, the environment and the sources are withheld."]]),
    ]))),
    section("limits", "What this doesn't show", h(".card", facts([
      ["Seals", "A seal shows that nothing changed since a copy of it left the author's hands. Whoever holds the key could have recorded another study from the start, and a provider doesn't sign its replies."],
      ["Public copy", revision.public && `Statuses and totals are as the author sealed them. These can't be checked here: ${ledger.unchecked.join("; ")}.`],
      ["Intervals", "They treat scores as independent draws, and are rough for small samples and for scores of 0 or 1. They aren't corrected for making many comparisons."],
    ]))));
}
