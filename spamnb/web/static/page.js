// Keys, the choosing of many, and fresh warnings. Every page also works without this.
"use strict";

const rows = [...document.querySelectorAll(".row")];
const box = (row) => row.querySelector("input[type=checkbox]");
const chosen = () => rows.filter((row) => box(row)?.checked);
const current = () => document.activeElement.closest(".row");
const review = document.getElementById("review");

// A list changes between two showings, so rows are remembered by name and never by position.

const nameOf = (row) => row.dataset.name;
const firstNamed = (names) => names.map((name) => rows.find((row) => nameOf(row) === name)).find(Boolean);
const remembered = (what) => JSON.parse(sessionStorage.getItem(location.pathname + what) ?? "[]");
const remember = (what, some) => sessionStorage.setItem(location.pathname + what, JSON.stringify(some.map(nameOf)));

// Note a row, and then those to go on with if it leaves the list.
function notePlace(what, row) {
  const at = rows.indexOf(row);
  remember(what, at < 0 ? [] : [...rows.slice(at), ...rows.slice(0, at).reverse()]);
}

function resume() {
  const [opened] = remembered("opened");
  const acted = remembered("acted");
  const ticked = remembered("ticked");
  remember("acted", []);
  firstNamed(acted.length ? acted : [opened])?.focus();
  if (!review) return;
  for (const row of rows) box(row).checked = ticked.includes(nameOf(row));
  showChoice();
}

// Keys

function isInSight(row) {
  const { top, bottom } = row.getBoundingClientRect();
  const covered = review?.querySelector(".bar").getBoundingClientRect().bottom ?? 0;
  return bottom > Math.max(covered, 0) && top < innerHeight;
}

function step(by) {
  const next = rows[Math.max(0, Math.min(rows.indexOf(current()) + by, rows.length - 1))];
  (current() ? next : (rows.find(isInSight) ?? rows[0]))?.focus();
}

// A key does nothing to a row that is off the screen but to show it.
function onCurrent(action) {
  const row = current();
  if (row && isInSight(row)) action(row);
  else row?.scrollIntoView();
}

function mark(label) {
  const press = (scope) => scope.querySelector(`button[value^=${label}]`)?.click();
  if (chosen().length) press(review.querySelector(".many"));
  else onCurrent(press);
}

const keys = {
  j: () => step(1),
  k: () => step(-1),
  x: () => onCurrent((row) => box(row)?.click()),
  o: () => onCurrent((row) => row.querySelector("a").click()),
  n: () => mark("ham"),
  s: () => mark("spam"),
};

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("textarea, select, input:not([type=checkbox])");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.repeat && !"jk".includes(event.key)) return; // a held key must not mark row after row
  const button = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (button) button.click();
  else if (event.key === "Enter" && event.target === current()) keys.o();
  else if (Object.hasOwn(keys, event.key)) keys[event.key]();
});

document.addEventListener("click", (event) => {
  // The second click of two may come after the next page, and land on another message's button.
  if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
  if (event.target.closest(".row a")) notePlace("opened", event.target.closest(".row"));
  else if (event.target.closest("nav a")) remember("opened", []);
});

// Choosing many

function showChoice() {
  const count = chosen().length;
  document.getElementById("chosen").textContent = `${count} chosen`;
  for (const button of review.querySelectorAll(".many button")) button.disabled = !count;
}

if (review) {
  for (const all of review.querySelectorAll(".all")) {
    all.hidden = false;
    all.addEventListener("change", () => {
      for (const row of all.closest("section").querySelectorAll(".row")) box(row).checked = all.checked;
    });
  }
  review.addEventListener("change", () => {
    remember("ticked", chosen());
    showChoice();
  });
  review.addEventListener("submit", (event) => {
    const own = event.submitter.closest(".row");
    notePlace("acted", own ?? chosen()[0]);
    remember("opened", []);
    remember("ticked", own ? chosen().filter((row) => row !== own) : []);
  });
}

// Staying true

const pasted = document.querySelector("textarea");
pasted?.addEventListener("input", () => {
  const most = Number(pasted.dataset.most);
  const problem = `That is too long. Paste at most ${most.toLocaleString("en")} characters.`;
  pasted.setCustomValidity(pasted.value.length > most ? problem : "");
});

const alerts = document.getElementById("alerts");
const NO_ANSWER = `<p class="alert">spamnb web has stopped, been restarted or failed, so this page
  may be out of date. Reload it, or open the address that it printed last.</p>`;

async function renewAlerts() {
  if (document.hidden) return;
  const answer = await fetch(alerts.dataset.source).catch(() => null);
  const fresh = document.createElement("div");
  fresh.innerHTML = answer?.ok ? await answer.text() : NO_ANSWER; // our own template's markup
  if (fresh.textContent.trim() !== alerts.textContent.trim()) alerts.replaceChildren(...fresh.childNodes);
}

if (alerts.dataset.source) {
  setInterval(renewAlerts, 3000);
  document.addEventListener("visibilitychange", renewAlerts);
}

// A page that the browser kept for Back shows the mail as it was.
addEventListener("pageshow", (event) => (event.persisted ? location.reload() : resume()));
