// Forms that call the REST API.
//
// <form data-api="POST /api/v1/monitors"> sends its controls as JSON. A control's name is its path, such as
// `filter.service` or `evaluators[0].params.strict`. An empty one is left out, unless `data-empty` gives its JSON.
// `data-type` is `json` or `lines`; numbers and checkboxes need none. `data-body` is JSON to start from.
// A submit button may have `data-` attributes of its own, and a name and value. `{name}` in an address is filled
// in: in `data-api` from the control of that name, which is then not sent, and in `data-then` from the reply.
// A form with a file input sends that file as its body.
// On success the page goes to `data-then`, or reloads. With `data-into`, the reply is HTML for that element.
//
// An edit changes only what was touched: a control with `data-saved` sends that JSON until it is changed, and a form
// with `data-saved` leaves out each top-level field that equals the one there.
// A checkbox of the type `json` sends its value if it is ticked. `data-draft` names another form, to send as `draft`.
// A script that cancels the form's `saved` event keeps the page where it is.

const steps = (name) => name.match(/[^.[\]]+/g) ?? [];
const draftOf = (form) => form.dataset.draft && document.querySelector(form.dataset.draft);

class Mistake extends Error {
  constructor({ name: field, form }, message) {
    super(`${field}: ${message}`);
    this.form = form;
    this.errors = [{ field, message }];
  }
}

// Numbers keep their spelling: JavaScript's own would round a long id.
const exact = (json) => JSON.parse(json, (_, value, read) => (typeof value === "number" && JSON.rawJSON && read.source !== `${value}` ? JSON.rawJSON(read.source) : value));

function isUntouched(control) {
  const fresh = control.cloneNode(true);
  fresh.value = control.defaultValue; // the browser tidies it as it did the first time
  return fresh.value === control.value;
}

function isSame(one, other) {
  if (!(one && other && typeof one === "object" && typeof other === "object")) return one === other;
  const keys = Object.keys(one);
  return keys.length === Object.keys(other).length && keys.every((key) => isSame(one[key], other[key]));
}

function valueOf(control) {
  if (control.type === "checkbox" && control.dataset.type !== "json") return control.checked;
  if (control.type === "checkbox" && !control.checked) return undefined;
  if (control.dataset.saved && isUntouched(control)) return exact(control.dataset.saved);
  if (control.value.trim() === "") return control.dataset.empty && JSON.parse(control.dataset.empty);
  if (control.type === "number") return control.valueAsNumber;
  if (control.type === "datetime-local") return `${control.value}Z`;
  if (control.dataset.type === "lines") return control.value.split("\n").map((line) => line.trim()).filter(Boolean);
  if (control.dataset.type !== "json") return control.value;
  try {
    return exact(control.value);
  } catch (error) {
    throw new Mistake(control, `This is not JSON. ${error.message}`);
  }
}

function put(body, [step, ...rest], value) {
  if (step === "__proto__") return;
  if (!rest.length) return void (body[step] = value);
  if (!Object.hasOwn(body, step) || body[step] === null) body[step] = /^\d+$/.test(rest[0]) ? [] : {};
  put(body[step], rest, value);
}

export function bodyOf(form, submitter, leftOut = []) {
  const body = JSON.parse(submitter?.dataset.body ?? form.dataset.body ?? "{}");
  for (const control of form.elements) {
    const isButton = control.matches("button, fieldset, output");
    if (!control.name || leftOut.includes(control.name) || control.matches(":disabled")) continue;
    if ((isButton && control !== submitter) || (control.type === "radio" && !control.checked)) continue;
    const value = valueOf(control);
    if (value !== undefined) put(body, steps(control.name), value);
  }
  if (draftOf(form)) body.draft = bodyOf(draftOf(form));
  return body;
}

function changesIn(body, saved) {
  const before = exact(saved ?? "{}");
  return Object.fromEntries(Object.entries(body).filter(([name, value]) => !isSame(value, before[name])));
}

export function toast(message) {
  const box = document.getElementById("toast");
  box.textContent = message;
  setTimeout(() => box.textContent === message && box.replaceChildren(), 8000);
}

export const parsed = (html) => new DOMParser().parseFromString(html, "text/html");

function note(message) {
  return Object.assign(document.createElement("p"), { className: "mistake", role: "alert", textContent: message });
}

function showProblem(form, { detail, errors = [] }) {
  if (form.matches(".inline")) return toast(detail);
  if (draftOf(form) && errors[0]?.field.startsWith("draft.")) {
    return showProblem(draftOf(form), { detail, errors: errors.map((error) => ({ ...error, field: error.field.replace(/^draft\./, "") })) });
  }
  const controls = [...form.elements].filter((control) => control.name && control.type !== "hidden");
  controls.sort((one, other) => other.name.length - one.name.length);
  const placed = errors.filter(({ field, message }) => {
    const control = controls.find(({ name }) => `${steps(field).join(".")}.`.startsWith(`${steps(name).join(".")}.`));
    control?.setAttribute("aria-invalid", "true");
    control?.after(note(message));
    control?.closest("details")?.setAttribute("open", "");
    control?.dispatchEvent(new CustomEvent("mistake", { bubbles: true, detail: message }));
    return control;
  });
  if (!errors.length || placed.length < errors.length) (form.querySelector("[data-mistakes]") ?? form).append(note(detail));
  form.querySelector("[aria-invalid]")?.focus();
}

async function send(form, submitter) {
  const { api, then, into, done, confirm: question } = { ...form.dataset, ...submitter?.dataset };
  if (question && !confirm(question)) return;
  const [method, template] = api.split(" ");
  const inAddress = [...template.matchAll(/\{(\w+)\}/g)].map(([, name]) => name);
  const address = template.replace(/\{(\w+)\}/g, (_, name) => encodeURIComponent(form.elements[name].value.trim()));
  const file = form.querySelector("input[type=file]")?.files[0];
  const body = method === "DELETE" ? undefined : file ?? JSON.stringify(changesIn(bodyOf(form, submitter, inAddress), form.dataset.saved));
  const response = await fetch(address, { method, body, headers: { "Content-Type": "application/json" } });
  if (!response.ok) return showProblem(form, await response.json());
  if (into) {
    const target = document.querySelector(into);
    target.replaceChildren(...parsed(await response.text()).body.childNodes);
    return target.scrollIntoView({ block: "nearest" });
  }
  const reply = response.status === 204 ? {} : await response.json();
  const valueAt = (_, name) => encodeURIComponent(steps(name).reduce((part, step) => part?.[step], reply));
  if (!form.dispatchEvent(new CustomEvent("saved", { cancelable: true, detail: reply }))) return;
  if (done) sessionStorage.toast = done;
  if (then) location.assign(then.replace(/\{([\w.]+)\}/g, valueAt));
  else location.reload();
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if ("readOnly" in form.dataset) event.preventDefault();
  if (!form.dataset.api) return;
  event.preventDefault();
  if (form.ariaBusy || draftOf(form)?.reportValidity() === false) return;
  for (const each of [form, draftOf(form) ?? form]) {
    for (const old of each.querySelectorAll(".mistake")) old.remove();
    for (const control of each.querySelectorAll("[aria-invalid]")) control.removeAttribute("aria-invalid");
  }
  form.ariaBusy = "true";
  try {
    await send(form, submitter);
  } catch (error) {
    showProblem(error.form ?? form, error instanceof Mistake ? { detail: error.message, errors: error.errors } : { detail: `The server did not answer: ${error.message}` });
  } finally {
    form.ariaBusy = null;
  }
});

// The children of `data-list="turns"` are `turns[0]`, `turns[1]` and so on. `data-add-item` appends a copy of the
// <template> that is near it and the list, and `data-remove-item` removes the child that it is in.
export function renumber(list) {
  [...list.children].forEach((item, index) => {
    for (const control of item.querySelectorAll("[name]")) control.name = control.name.replace(/\[\d+\]/, `[${index}]`);
  });
  list.lastElementChild?.querySelector(":is(input, select, textarea):not([type=hidden])")?.focus();
  list.dispatchEvent(new Event("input", { bubbles: true }));
}

document.addEventListener("click", ({ target }) => {
  if (!target.matches("[data-add-item], [data-remove-item]")) return;
  const near = target.closest(":has([data-list])");
  const list = near.querySelector("[data-list]");
  if (target.matches("[data-add-item]")) list.append(near.querySelector("template").content.cloneNode(true));
  else target.closest("[data-list] > *").remove();
  renumber(list);
});

// The server marks a form `data-read-only` when the visitor's key may not send it.
for (const control of document.querySelectorAll("[data-read-only] :is(input, textarea, select, button)")) {
  if (control.matches("button")) control.remove();
  else if (control.matches("select, [type=checkbox]")) control.disabled = true;
  else control.readOnly = true;
}
document.querySelector("[data-read-only]")?.prepend(Object.assign(document.createElement("p"), { className: "notice", textContent: "Your key can read this, but not change it." }));

if (sessionStorage.toast) toast(sessionStorage.toast);
delete sessionStorage.toast;
