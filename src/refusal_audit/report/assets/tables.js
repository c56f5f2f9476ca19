const FIRST_ROWS = 12;
const MORE_ROWS = 100;
const collator = new Intl.Collator("en", { numeric: true });

function numberIn(text) {
  const value = parseFloat(text.split(" ")[0].replace("−", "-").replace(/[,<]/g, ""));
  return text.startsWith("<") ? value / 2 : value;
}

// Undefined values come last in either direction.
function sorted(rows, column, direction) {
  if (!column) return rows;
  if (!column.numeric) return [...rows].sort((a, b) => direction * collator.compare(column.cells[a], column.cells[b]));
  const values = column.cells.map(numberIn);
  return [...rows].sort((a, b) => isNaN(values[a]) - isNaN(values[b]) || direction * (values[a] - values[b]) || 0);
}

// `order` holds the name of the sorted column and its direction; `cell` makes a cell's content.
function sortableTable(columns, rows, order, limit, cell, redraw) {
  const classOf = (column) => (column.numeric ? "number" : { marks: "marks", reason: "sentence", text: "sentence" }[column.name] ?? "");
  const headers = columns.map((column) => {
    const active = order.name === column.name;
    const sort = () => {
      Object.assign(order, { name: column.name, direction: active ? -order.direction : column.numeric ? -1 : 1 });
      redraw().querySelector("th[aria-sort] button").focus({ preventScroll: true });
    };
    const header = element("th", { className: classOf(column), scope: "col" }, column.header && button(sort, column.header));
    if (active) header.setAttribute("aria-sort", order.direction > 0 ? "ascending" : "descending");
    return header;
  });
  const body = sorted(rows, columns.find((column) => column.name === order.name), order.direction)
    .slice(0, limit)
    .map((row) => element("tr", {}, ...columns.map((c) => element("td", { className: classOf(c) }, ...cell(c, row)))));
  const table = element("table", {}, element("thead", {}, element("tr", {}, ...headers)), element("tbody", {}, ...body));
  return element("div", { className: "scroll" }, table);
}

// The rows that match the choices. Where a table has none for a pooled choice, it shows the parts.
function chosenRows(name, columns) {
  let rows = [...columns[0].cells.keys()];
  const settled = [];
  for (const [key, value] of Object.entries(choices())) {
    const column = columns.find((candidate) => candidate.name === key);
    if (!column || !value || (key === "judge" && /^(screen|judge_)/.test(name))) continue;
    if (name === "agreement" && value === "macro") continue; // it has no κ
    // A claim on any benchmark belongs to the headline.
    if (["findings", "undecided"].includes(name) && ["all", "macro"].includes(value)) continue;
    const matching = rows.filter((row) => column.cells[row] === value);
    if (!matching.length && ["all", "macro", "ensemble"].includes(value)) {
      rows = rows.filter((row) => column.cells[row] !== "all");
      continue;
    }
    rows = matching;
    settled.push(column);
  }
  return { rows, settled };
}

function dataTable(details, { columns, legend }) {
  const order = {};
  let limit = FIRST_ROWS;
  const search = element("input", { type: "search", placeholder: "Filter rows", ariaLabel: "Filter rows", oninput: draw });
  const status = element("span", { className: "quiet" });
  const body = element("div");
  details.lastElementChild.append(element("div", { className: "tools" }, search, status), body);

  function cell(column, row) {
    const text = column.cells[row];
    if (column.name.startsWith("model") && hasExamples(text)) return [button(() => openExamples(text), text)];
    return column.numeric ? estimate(text) : [element("span", { title: text }, text)];
  }

  function draw() {
    if (!details.open) return body;
    const { rows: chosen, settled } = chosenRows(details.dataset.table, columns);
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const texts = columns.filter((column) => !column.numeric);
    const rows = chosen.filter((row) => words.every((word) => texts.some((c) => c.cells[row].toLowerCase().includes(word))));
    const shown = columns.filter((column) => !settled.includes(column) && rows.some((row) => column.cells[row]));
    const scope = settled.map((column) => `${column.name} ${choices()[column.name]}`);
    status.textContent = [`${Math.min(limit, rows.length)} of ${rows.length.toLocaleString("en")} rows`, ...scope].join(" · ");
    const marks = columns.find((column) => column.name === "marks");
    const used = legend.filter((line) => rows.some((row) => marks.cells[row].includes(line[0])));
    const more = () => {
      limit += MORE_ROWS;
      draw();
    };
    body.replaceChildren(
      rows.length ? sortableTable(shown, rows, order, limit, cell, draw) : quiet("No rows for this choice."),
      element("div", { className: "tools" }, rows.length > limit && button(more, "Show more"), quiet(used.join(". "))),
    );
    return body;
  }

  details.addEventListener("toggle", draw);
  return draw;
}
