"use strict";
const root = document.documentElement;
root.classList.add("scripted");

document.getElementById("theme").addEventListener("click", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme || system) === "dark" ? "light" : "dark";
});

let unfolded = [];
addEventListener("beforeprint", () => {
  unfolded = [...document.querySelectorAll("details.more:not([open])")];
  unfolded.forEach((each) => (each.open = true));
});
addEventListener("afterprint", () => unfolded.forEach((each) => (each.open = false)));

const search = document.getElementById("search");
if (search) {
  const calls = [...document.querySelectorAll("details.call")];
  let texts;
  const filter = () => {
    texts ??= calls.map((call) => call.textContent.toLowerCase());
    const wanted = search.value.trim().toLowerCase();
    calls.forEach((call, index) => (call.hidden = !texts[index].includes(wanted)));
    const found = calls.filter((call) => !call.hidden).length;
    document.getElementById("matches").textContent = wanted ? `${found} of ${calls.length} match` : "";
  };
  search.addEventListener("input", filter);

  addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== search && !event.ctrlKey && !event.metaKey) {
      event.preventDefault();
      search.focus();
    }
  });

  // A link to a call opens it, even if the search had hidden it.
  addEventListener("click", (event) => {
    const link = event.target.closest('a[href^="#call-"]');
    const call = link && document.getElementById(link.hash.slice(1));
    if (call) {
      call.hidden = false;
      call.open = true;
    }
  });
}
