const UNITS = { ms: 1e-3, s: 1, min: 60, h: 3600, kB: 1e3, MB: 1e6, GB: 1e9 };

function amount(cell) {
  const found = cell.textContent.replaceAll(",", "").match(/(-?\d+\.?\d*)(?: (\w+))?/);
  return found ? found[1] * (UNITS[found[2]] ?? 1) : -Number.MAX_VALUE;
}

for (const header of document.querySelectorAll(".sortable th")) {
  header.addEventListener("click", () => {
    const table = header.closest("table"), column = header.cellIndex;
    const sign = header.ariaSort === "ascending" ? -1 : 1;
    const compare = header.classList.contains("left")
      ? (a, b) => a.textContent.localeCompare(b.textContent)
      : (a, b) => amount(a) - amount(b);
    for (const other of table.tHead.rows[0].cells) other.ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    const rows = [...table.tBodies[0].rows];
    table.tBodies[0].append(...rows.sort((a, b) => sign * compare(a.cells[column], b.cells[column])));
  });
}

for (const picker of document.querySelectorAll(".picker")) {
  const select = picker.querySelector("select");
  const show = () => picker.querySelectorAll(".panel").forEach((panel, place) => {
    panel.hidden = place !== select.selectedIndex;
  });
  select.addEventListener("change", show);
  addEventListener("pageshow", show);  // A browser may restore the choice on reloading.
}

// A table that is cut off says so, and can be scrolled with the arrow keys.
const watcher = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    const isCutOff = target.scrollWidth > target.clientWidth + 1, hint = target.previousElementSibling;
    target.tabIndex = isCutOff ? 0 : -1;
    hint.hidden = !isCutOff;
  }
});
document.querySelectorAll(".scroll").forEach((region) => watcher.observe(region));

let closed = [];
addEventListener("beforeprint", () => {
  closed = [...document.querySelectorAll(".experiment:not([open])")];
  closed.forEach((each) => { each.open = true; });
});
addEventListener("afterprint", () => closed.forEach((each) => { each.open = false; }));
