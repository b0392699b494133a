// A long trace is shown a page at a time. A link to a span that is not on this page asks for the one that has it.
function findSpan() {
  const [, span] = location.hash.match(/^#span-([0-9a-f]{16})$/) ?? [];
  const search = `?span=${span}`;
  if (span && !document.getElementById(`span-${span}`) && location.search !== search) location.replace(search + location.hash);
}

addEventListener("hashchange", findSpan);
findSpan();

document.addEventListener("click", ({ target }) => {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(target);
});

document.addEventListener("keydown", ({ key }) => {
  const menu = key === "Escape" && document.querySelector(".menu[open]");
  if (!menu) return;
  menu.open = false;
  menu.querySelector("summary").focus();
});
