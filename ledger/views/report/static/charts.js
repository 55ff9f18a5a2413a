// Charts. Marks are placed by percentages and all text is ordinary text, so a chart reflows at any width.

const MOST_PLOTTED = 1e100; // near the largest float, an axis's own arithmetic overflows
const TIME_TONES = { provider: "accent", actions: "good", recall: "violet", recorder: "amber", rest: "muted" };

// An axis over some values: `at(value)` is a percentage, and `ticks` are round values.
function axis(values) {
  const finite = values.filter((value) => typeof value === "number" && Math.abs(value) < MOST_PLOTTED);
  let [low, high] = [finite.reduce((a, b) => Math.min(a, b), Infinity), finite.reduce((a, b) => Math.max(a, b), -Infinity)];
  if (!(high - low > Math.abs(high) * 1e-12)) [low, high] = [Math.min(low, 0), Math.max(high, 1)]; // so as not to magnify a spread that isn't there
  const power = 10 ** Math.floor(Math.log10((high - low) / 4));
  const step = [1, 2, 5, 10].map((each) => each * power).find((each) => (high - low) / each <= 4.5);
  const ticks = [];
  for (let n = Math.ceil(low / step - 1e-9); n * step <= high + step * 1e-9 && ticks.length < 8; n++) ticks.push(Number((n * step).toPrecision(14)));
  const at = (value) => `${Math.max(0, Math.min(100, ((value - low) / (high - low)) * 100)).toFixed(2)}%`;
  return { at, ticks, plots: (value) => typeof value === "number" && Math.abs(value) < MOST_PLOTTED };
}

const gridLines = (scale) => scale.ticks.map((tick) => h("line.grid", { x1: scale.at(tick), x2: scale.at(tick), y1: 0, y2: "100%" }));

function tickLabels(scale, unit = "") {
  const digits = digitsFor(scale.ticks);
  const texts = scale.ticks.map((tick) => rounded(tick, digits) + unit);
  const every = texts.join("").length > 26 ? 2 : 1;
  return h(".ticks", { "aria-hidden": "true" }, texts.map((text, at) => at % every === 0 && h("span", { style: { left: scale.at(scale.ticks[at]) } }, text)));
}

// One group's mean with its interval, over its single values as dots.
function estimateMarks(scale, { mean, interval, dots }) {
  return h("svg.estimate", { "aria-hidden": "true" }, gridLines(scale),
    dots.filter(scale.plots).map((dot, at) => h("circle.dot", { cx: scale.at(dot), cy: `${50 + (((at * 2) % 5) - 2) * 13}%`, r: 2.4 })),
    interval?.every(scale.plots) && h("line.interval", { x1: scale.at(interval[0]), x2: scale.at(interval[1]), y1: "50%", y2: "50%" }),
    scale.plots(mean) && h("circle.mean", { cx: scale.at(mean), cy: "50%", r: 5 }));
}

// A bar of parts, each [size, tone, title], as shares of `whole`.
function bar(parts, whole) {
  return h(".bar", { "aria-hidden": "true" }, parts.filter(([size]) => size > 0)
    .map(([size, tone, title]) => h("span", { class: tone, title, style: { width: `${(100 * size) / whole}%` } })));
}

const legend = (items) => h("p.legend", items.map(([tone, text]) => h("span", h("i", { class: tone }), text)));

function statusBar(cells) {
  const entries = Object.entries(cells);
  return bar(entries.map(([status, count]) => [count, toneOf(status), `${count} ${spaced(status)}`]), entries.reduce((sum, [, count]) => sum + count, 0));
}

function timelineChart({ spans, total }, revision, linked) {
  const scale = axis([0, ...spans.flatMap((span) => [span.end, span.settled, ...span.lookups])]);
  const tone = (state) => (state === "returned" ? "accent" : state === "action" ? "good" : toneOf(state));
  const height = Math.min(260, 40 + 9 * spans.length);
  const width = Math.max(2, Math.min(6, (0.6 * height) / spans.length));
  const marks = spans.map((span, row) => {
    const y = `${(100 * (row + 0.5)) / spans.length}%`;
    const line = (from, to, attributes) => h("line", { x1: scale.at(from), x2: scale.at(to), y1: y, y2: y, ...attributes });
    const open = linked && span.state !== "action" ? () => go(address(`${revision}/call/${span.seq}`)) : null;
    return [
      span.settled != null && line(span.end, span.settled, { class: "wait" }),
      span.lookups.map((at) => h("circle.dot", { cx: scale.at(at), cy: y, r: 2.4 })),
      line(span.start, span.end, { class: tone(span.state), "stroke-width": width, onclick: open }),
    ];
  });
  const states = [...new Set(spans.map((span) => span.state))].map((state) => [tone(state), state]);
  return [
    legend([...states, ...(spans.some((span) => span.lookups.length) ? [["muted", "wait for attestation, with a dot for each lookup"]] : [])]),
    h(".plot", h("svg.timeline", { role: "img", "aria-label": "When each call was sent and answered", style: { height: `${height}px` } }, gridLines(scale), marks), tickLabels(scale, " s")),
    note("One line for each call, from the first at the top.", spans.length < total && ` It shows ${integer(spans.length)} of ${integer(total)}, taken evenly.`),
  ];
}
