// Keys and the choosing of many. Every page also works without this.
"use strict";

const rows = [...document.querySelectorAll(".row")];
const box = (row) => row.querySelector("input[type=checkbox]");
const chosen = () => rows.filter((row) => box(row)?.checked);
const current = () => document.activeElement.closest(".row");
const review = document.getElementById("review");

function step(by) {
  const at = current() ? rows.indexOf(current()) + by : 0;
  rows[Math.max(0, Math.min(at, rows.length - 1))]?.focus();
}

function mark(label) {
  const scope = chosen().length ? review.querySelector(".many") : current();
  scope?.querySelector(`button[value^=${label}]`)?.click();
}

function showChoice() {
  const count = chosen().length;
  document.getElementById("chosen").textContent = `${count} chosen`;
  for (const button of review.querySelectorAll(".many button")) button.disabled = !count;
}

const keys = {
  j: () => step(1),
  k: () => step(-1),
  x: () => current() && box(current())?.click(),
  o: () => current()?.querySelector("a").click(),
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

if (review) {
  for (const all of review.querySelectorAll(".all")) {
    all.hidden = false;
    all.addEventListener("change", () => {
      for (const row of all.closest("section").querySelectorAll(".row")) box(row).checked = all.checked;
    });
  }
  review.addEventListener("change", showChoice);
  showChoice();
  // After an action the page loads anew, and the owner goes on from the same place.
  review.addEventListener("submit", (event) => {
    sessionStorage.setItem("row", rows.indexOf(event.submitter.closest(".row") ?? chosen()[0]));
  });
  const place = sessionStorage.getItem("row");
  if (place !== null && location.search.includes("done=")) rows[Math.min(place, rows.length - 1)]?.focus();
}
