// Keeps the page up to date while `detect`, `watch` or another review writes to the site.
"use strict";

const POLL_MILLISECONDS = 2000;
const state = document.getElementById("state");
// Each part as the server sent it, before the analyst unfolded or chose anything in it.
const sent = new Map(liveParts().map((part) => [part.id, part.outerHTML]));
let stamp = document.body.dataset.stamp;

function liveParts() {
  return [...document.querySelectorAll("[data-live]")];
}

function inUse(part) {
  const selection = getSelection();
  const selected = !selection.isCollapsed && selection.containsNode(part, true);
  return selected || part.matches("select:focus");
}

function replace(part, fresh) {
  const focused = part.contains(document.activeElement) && document.activeElement.id;
  sent.set(part.id, fresh.outerHTML);
  for (const row of fresh.querySelectorAll(".row")) {
    row.classList.toggle("fresh", document.getElementById(row.id)?.matches(".fresh") ?? true);
  }
  part.replaceWith(fresh);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

function report(text, lost = false) {
  state.textContent = text;
  state.classList.toggle("lost", lost);
}

async function update() {
  const response = await fetch(location.href, { headers: { "Tocsin-Stamp": stamp } });
  if (!response.ok) throw new Error(response.statusText);
  if (state.matches(".lost")) report("");
  if (response.status === 204) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const changes = liveParts()
    .map((part) => [part, page.getElementById(part.id)])
    .filter(([part, fresh]) => fresh && fresh.outerHTML !== sent.get(part.id));
  const ready = changes.filter(([part]) => !inUse(part));
  ready.forEach(([part, fresh]) => replace(part, fresh));
  if (ready.length) report(`Updated at ${new Date().toISOString().slice(11, 19)} UTC`);
  if (ready.length === changes.length) stamp = page.body.dataset.stamp;
}

async function poll() {
  if (!document.hidden && !document.body.matches(".busy")) {
    await update().catch(() => report("Not up to date: Tocsin has stopped, or cannot show this page", true));
  }
  setTimeout(poll, POLL_MILLISECONDS);
}

if (stamp) setTimeout(poll, POLL_MILLISECONDS);
