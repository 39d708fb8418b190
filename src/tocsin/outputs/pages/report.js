// Search and paging. Without this script the page still shows every incident.
"use strict";

const PAGE = 100;
const byId = (id) => document.getElementById(id);
const cards = [...document.querySelectorAll(".incident")];
const boxes = [...document.querySelectorAll(".toolbar [type=checkbox]")];
const hosts = cards.map((card) => card.dataset.hosts.toLowerCase().split(" "));
const knownHosts = new Set(hosts.flat());
let texts;
let limit = PAGE;

function matches(index, word) {
  // A whole address must not also find the longer ones that begin with it.
  if (knownHosts.has(word)) return hosts[index].includes(word);
  texts ??= cards.map((card) =>
    [...card.querySelectorAll(".what, li, dd")].map((part) => part.textContent).join(" ").toLowerCase(),
  );
  return texts[index].includes(word);
}

function refresh() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const severities = boxes.filter((box) => box.checked).map((box) => box.value);
  let found = 0;
  cards.forEach((card, index) => {
    const wanted =
      severities.includes(card.dataset.severity) && words.every((word) => matches(index, word));
    card.hidden = !wanted || ++found > limit;
  });
  const count = (number) => number.toLocaleString("en");
  const shown = Math.min(found, limit);
  byId("more").hidden = shown === found;
  byId("showing").textContent =
    shown === cards.length
      ? ""
      : `showing ${count(shown)} of ${count(found)}${found < cards.length ? " that match" : ""}`;
}

function search(text) {
  byId("search").value = text;
  boxes.forEach((box) => (box.checked = true));
  refresh();
}

function reveal(anchor) {
  const index = cards.findIndex((card) => `#${card.id}` === anchor);
  if (index < 0) return;
  limit = Math.max(limit, index + 1);
  search("");
  cards[index].open = true;
}

function expand(button) {
  const open = button.textContent === "Expand all";
  cards.forEach((card) => (card.open = open));
  button.textContent = open ? "Collapse all" : "Expand all";
}

if (cards.length) {
  document.body.classList.add("scripted");
  document.addEventListener("input", () => {
    limit = PAGE;
    refresh();
  });
  document.addEventListener("click", (event) => {
    const target = event.target.closest("a, button");
    if (target?.matches(".host")) search(target.textContent);
    else if (target?.matches(".lane")) reveal(target.hash);
    else if (target?.id === "expand") expand(target);
    else if (target?.id === "more") {
      limit += 5 * PAGE;
      refresh();
    }
  });
  // Paper cannot be clicked, so what needs attention is printed in full.
  let openedForPrint = [];
  addEventListener("beforeprint", () => {
    openedForPrint = cards.filter((card) => !card.open && card.dataset.severity !== "low");
    openedForPrint.forEach((card) => (card.open = true));
  });
  addEventListener("afterprint", () => openedForPrint.forEach((card) => (card.open = false)));
  refresh();
  reveal(location.hash);
}
