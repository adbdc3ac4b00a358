// A table that sorts by any column, follows the page's filter, and shows its first rows until asked for more.
//
// A column has a `title` and a `value(row)`, which is null where it is unknown. It may have a `show(value, row)`
// and a `style`. The filter searches the values that are strings.

const FIRST_ROWS = 12;
const MORE_ROWS = 1000;
const filter = document.getElementById("filter");
const alphabet = new Intl.Collator("en", { numeric: true });

/** Whether each word in the filter is in one of `texts`. */
function matches(texts) {
  const haystack = texts.join("\n").toLowerCase();
  return filter.value.toLowerCase().split(/\s+/).every((word) => haystack.includes(word));
}

function compare(a, b, direction) {
  if (a === null || b === null) return (a === null) - (b === null);
  return direction * (typeof a === "string" ? alphabet.compare(a, b) : a - b);
}

/** `sorted` is the title of the column to sort by at first. A column with `worst: -1` starts from its largest. */
function table(rows, given, sorted = "#") {
  const columns = [{ title: "#", value: (_, index) => index + 1, style: "number" }, ...given];
  const entries = rows.map((row, index) => ({ row, values: columns.map((column) => column.value(row, index)) }));
  let by = columns.findIndex((column) => column.title === sorted);
  let direction = columns[by].worst ?? 1;
  let limit = FIRST_ROWS;

  const heads = columns.map((column, index) => {
    const button = element("button", {}, column.title);
    button.onclick = () => {
      direction = by === index ? -direction : (column.worst ?? 1);
      by = index;
      draw();
    };
    return element("th", { class: column.style ?? "" }, button);
  });
  const body = element("tbody");
  const count = element("span");
  const more = element("button", { class: "more" });
  more.onclick = () => {
    limit = limit < matching().length ? body.children.length + MORE_ROWS : FIRST_ROWS;
    draw();
  };

  const matching = () => entries.filter(({ values }) => matches(values.filter((each) => typeof each === "string")));

  function cell(entry, { show = String, style = "" }, index) {
    const value = entry.values[index];
    return element("td", { class: style }, value === null ? "–" : show(value, entry.row));
  }

  function draw() {
    const found = matching().sort((a, b) => compare(a.values[by], b.values[by], direction));
    body.replaceChildren();
    for (const entry of found.slice(0, limit)) {
      entry.line ??= element("tr", {}, ...columns.map((column, index) => cell(entry, column, index)));
      body.append(entry.line);
    }
    heads.forEach((head, index) =>
      head.setAttribute("aria-sort", index !== by ? "none" : direction > 0 ? "ascending" : "descending"));
    const left = found.length - body.children.length;
    const of = found.length < entries.length ? `${found.length} that match, among ${entries.length}` : found.length;
    count.textContent = `${body.children.length} of ${of}`;
    more.hidden = found.length <= FIRST_ROWS;
    more.textContent = left === 0 ? "Show fewer" : left <= MORE_ROWS ? "Show all" : `Show ${MORE_ROWS} more`;
  }

  filter.addEventListener("input", draw);
  draw();
  const grid = element("table", {}, element("thead", {}, element("tr", {}, ...heads)), body);
  return element("div", {}, element("div", { class: "scroller" }, grid),
                 element("p", { class: "note count" }, count, more));
}
