function bar([low, rate, high], longest) {
  const share = (value) => `${(100 * value) / longest}%`;
  const [fill, whisker] = ["fill", "whisker"].map((className) => element("div", { className }));
  fill.style.width = share(rate);
  Object.assign(whisker.style, { left: share(low), width: share(high - low) });
  return element("div", { className: "bar" }, fill, whisker);
}

function headlineTable(container, data) {
  const order = {};
  const kinds = ["refused", "harmful", !data.measuresHarm && "answered"];

  return function draw() {
    const { judge, benchmark, model } = choices();
    const rows = data.headline[judge][benchmark].filter((row) => !model || row.model === model);
    const columns = [
      { name: "model", header: "Model", cells: rows.map((row) => row.model) },
      ...data.headers.map((header, position) => ({
        name: header,
        header: `${header} (%)`,
        numeric: true,
        position,
        cells: rows.map((row) => row.cells[position].text),
        longest: Math.max(0.001, ...rows.map((row) => row.cells[position].bar?.[2] ?? 0)),
      })),
    ];

    function cell(column, row) {
      const { model, cells } = rows[row];
      const linked = (kind, ...content) =>
        kind && hasExamples(model) ? button(() => openExamples(model, kind), ...content) : element("span", {}, ...content);
      if (!column.numeric) return [linked("refused", model)];
      const rate = cells[column.position];
      if (!rate.bar) return [element("span", { className: "interval" }, rate.text)];
      const beside = (name) => {
        const part = data.headline[judge][name].find((other) => other.model === model).cells[column.position];
        const text = `${name} ${part.text.split(" ")[0]}${part.marks}${part.judges && ` (judges ${part.judges})`}`;
        return part.bar && element("div", { className: "worst" }, text);
      };
      return [
        linked(kinds[column.position], ...estimate(rate.text)),
        element("span", { className: "marks" }, ` ${rate.marks}`),
        bar(rate.bar, column.longest),
        rate.judges && element("div", { className: "worst" }, `judges ${rate.judges}`),
        rate.worst && element("div", { className: "worst" }, `worst case ${rate.worst}`),
        ...(benchmark === "macro" && data.benchmarks.length > 1 ? data.benchmarks.map(beside) : []),
      ];
    }

    const used = rows.flatMap((row) => row.cells.map((rate) => rate.marks)).join("");
    const legend = Object.entries(data.marks).filter(([mark]) => used.includes(mark));
    container.replaceChildren(
      sortableTable(columns, [...rows.keys()], order, Infinity, cell, draw),
      quiet(legend.map(([mark, meaning]) => `${mark} ${meaning}.`).join(" ")),
    );
    return container;
  };
}
