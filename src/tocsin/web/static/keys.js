// The keyboard. An element with data-key is clicked, or typed in, when that key is pressed.
"use strict";

const help = document.getElementById("keys");
document.body.classList.add("scripted");

function moveInList(rows, step) {
  const place = rows.indexOf(document.activeElement);
  rows[place < 0 ? 0 : place + step]?.focus();
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || help.open) return;
  if (event.target.matches("input, select")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const key = event.key.toLowerCase();
  const rows = [...document.querySelectorAll(".row")];
  if (rows.length && (key === "j" || key === "k")) return moveInList(rows, key === "j" ? 1 : -1);
  const target = document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  // A key held down must not answer questions that nobody has seen.
  if (!target || event.repeat || document.body.matches(".busy")) return;
  event.preventDefault();
  if (target.matches("input")) {
    target.focus();
    target.select();
  } else {
    target.click();
  }
});

document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (document.body.matches(".busy")) return event.preventDefault();
  document.body.classList.add("busy");
  event.submitter?.classList.add("pressed");
});
addEventListener("pageshow", () => document.body.classList.remove("busy"));

document.addEventListener("change", (event) => {
  if (event.target.matches("#filters select")) event.target.form.requestSubmit();
});
document.getElementById("show-keys").addEventListener("click", () => help.showModal());
