import { parsed, toast } from "./forms.js";

// An element with an id and `data-live` is replaced by its newer self, for as long as that has `data-live` too.
// With `data-live="reload"`, the page reloads once the element is no longer on it.
async function refresh() {
  const live = [...document.querySelectorAll("[data-live]")];
  if (!live.length || document.hidden) return;
  const response = await fetch(location.href).catch(() => null);
  if (response?.status === 401) {
    for (const element of live) delete element.dataset.live;
    return toast("Your sign-in has ended. Reload the page to sign in again.");
  }
  if (!response?.ok) return;
  const newer = parsed(await response.text());
  for (const element of live) {
    const next = newer.getElementById(element.id);
    if (!next && element.dataset.live === "reload") return location.reload();
    const isInUse = element.querySelector(":focus-visible, details[open]") || element.contains(getSelection().anchorNode) && !getSelection().isCollapsed;
    if (next && !isInUse && !next.isEqualNode(element)) element.replaceWith(next);
  }
}

async function keepRefreshing() {
  await refresh();
  setTimeout(keepRefreshing, 2000);
}

function switchTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = root.dataset.theme = isDark ? "light" : "dark";
}

// A link to something inside a fold opens the fold.
function reveal() {
  let fold = location.hash && document.getElementById(location.hash.slice(1))?.closest("details");
  for (; fold; fold = fold.parentElement.closest("details")) fold.open = true;
}

document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-theme-switch]")) switchTheme();
  if (target.matches("[data-copy]")) {
    getSelection().selectAllChildren(target.previousElementSibling);
    navigator.clipboard?.writeText(target.previousElementSibling.textContent).then(() => toast("Copied."), () => {});
  }
  const row = !target.closest("a, button, input, select, summary, label") && target.closest("tr");
  if (row && getSelection().isCollapsed) row.querySelector("a.row-link")?.click();
});

// A filter's address holds only the fields that were filled in.
document.addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});

addEventListener("hashchange", reveal);
reveal();
setTimeout(keepRefreshing, 1000);
