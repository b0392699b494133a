// The monitor form, the evaluator editor and the review queue.
import { bodyOf, parsed, renumber, toast } from "./forms.js";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

async function addEvaluator() {
  const query = new URLSearchParams({ evaluator: document.getElementById("evaluator-choice").value });
  const response = await fetch(`/fragments/monitor-evaluator?${query}`).catch(() => null);
  if (!response?.ok) return toast("That evaluator could not be loaded. Try again.");
  const list = document.querySelector("[data-list=evaluators]");
  list.append(...parsed(await response.text()).body.children);
  renumber(list);
}

function offerResultNames(form) {
  const names = all("[data-list=evaluators] > *", form).map((row) => row.querySelector("[name$='].name']").value || row.ariaLabel);
  document.getElementById("result-names").replaceChildren(...names.map((name) => new Option("", name)));
}

function keepEstimating(box) {
  const form = box.closest("form");
  const invitation = [...box.childNodes];
  let timer, asking;

  async function estimate() {
    asking?.abort();
    const { signal } = (asking = new AbortController());
    offerResultNames(form);
    try {
      const draft = { ...bodyOf(form), name: "draft", alerts: [] };
      if (!draft.evaluators.length) return box.replaceChildren(...invitation);
      const headers = { "Content-Type": "application/json" };
      const response = await fetch(box.dataset.estimate, { method: "POST", body: JSON.stringify(draft), headers, signal });
      if (!response.ok) throw new Error((await response.json()).detail);
      box.replaceChildren(...parsed(await response.text()).body.childNodes);
    } catch (error) {
      if (!signal.aborted) box.replaceChildren(`There is no estimate. ${error.message}`);
    } finally {
      if (!signal.aborted) box.classList.remove("stale");
    }
  }

  form.addEventListener("input", ({ target }) => {
    if (["name", "description"].includes(target.name) || target.closest("#alerts")) return;
    box.classList.add("stale");
    clearTimeout(timer);
    timer = setTimeout(estimate, 400);
  });
  estimate();
}

// A declared param's name is a step in its controls' paths, and its type says which of them apply.
function followParams(form) {
  const taken = new Set();
  for (const row of all("[data-list=params] > *", form)) {
    const name = row.querySelector("[data-param-name]");
    name.setCustomValidity(taken.has(name.value) ? "Another param has this name." : "");
    taken.add(name.value);
    const type = JSON.parse(row.querySelector("select").value);
    for (const control of all("[name]", row)) control.name = `params.${name.value}.${control.name.split(".").at(-1)}`;
    for (const box of all("[data-for-types]", row)) {
      box.hidden = box.querySelector("[name]").disabled = !box.dataset.forTypes.split(" ").includes(type);
    }
  }
}

// An error names a line of code or a placeholder. That is selected.
function showMistake(text, message) {
  const lines = text.value.split("\n");
  const number = message.match(/^Line (\d+)/)?.[1];
  const quoted = message.match(/^In (\{[^}]*\})|^The placeholder that starts '(.*)' has/s)?.slice(1).find(Boolean);
  const start = number ? lines.slice(0, number - 1).reduce((sum, line) => sum + line.length + 1, 0) : quoted ? text.value.indexOf(quoted) : -1;
  if (start < 0) return;
  text.setSelectionRange(start, start + (quoted ?? lines[number - 1] ?? "").length);
  if (quoted) text.nextElementSibling.prepend(`Line ${text.value.slice(0, start).split("\n").length}: `);
}

function runEditor(form) {
  const text = form.elements.namedItem("prompt") ?? form.elements.namedItem("source");
  const gutter = form.querySelector(".gutter");

  function follow() {
    followParams(form);
    for (const list of all("[data-level]")) list.hidden = list.dataset.level !== form.elements.level.value;
    gutter?.replaceChildren(text.value.split("\n").map((_, index) => index + 1).join("\n"));
  }

  form.addEventListener("input", follow);
  document.addEventListener("click", ({ target }) => {
    if (!target.matches("[data-insert]") || text.readOnly) return;
    text.focus();
    document.execCommand("insertText", false, target.textContent); // the one way that Undo still works after
  });
  text.addEventListener("scroll", () => gutter?.scrollTo(0, text.scrollTop));
  text.addEventListener("mistake", ({ detail }) => showMistake(text, detail));
  text.setSelectionRange(text.value.length, text.value.length);
  follow();
}

// A key labels the card that has the focus, and moves on without waiting for the server.
function runReview(queue) {
  const stops = all("form, [rel=next]", queue);
  let current = 0;

  function move(by) {
    const stop = stops[(current = Math.min(Math.max(current + by, 0), stops.length - 1))];
    stop.focus({ preventScroll: true });
    stop.scrollIntoView({ block: "start" });
  }

  stops.forEach((stop, index) => {
    stop.addEventListener("focusin", () => (current = index));
    stop.addEventListener("submit", () => move(index + 1 - current));
    stop.addEventListener("saved", (event) => {
      event.preventDefault();
      for (const button of all("[name=passed]", stop)) button.ariaPressed = button.value === `${event.detail.passed}`;
      stop.querySelector("[data-verdict]").hidden = false;
      document.getElementById("labelled").value = all("[aria-pressed=true]", queue).length;
    });
  });
  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (key === "Escape") return move(0);
    if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || target.matches("input, textarea, select")) return;
    const control = stops[current].querySelector(`[aria-keyshortcuts="${CSS.escape(key)}"]`);
    if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
    else if (!control) return;
    else if (control.matches("textarea")) control.focus();
    else control.click();
    event.preventDefault();
  });
  stops[0].focus({ preventScroll: true });
}

document.querySelector("[data-add-evaluator]")?.addEventListener("click", addEvaluator);
all("[data-estimate]").forEach(keepEstimating);
all("#editor").forEach(runEditor);
all("#queue").forEach(runReview);
