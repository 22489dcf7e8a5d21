// Users' text reaches the document only through textContent.
const FIRST_ROWS = 10, MORE_ROWS = 50, PRINTED_ROWS = 1000;

const unpack = (column) => (column.levels ? column.codes.map((code) => column.levels[code]) : column);

// Bulky JSON is stored as a string: the base64 of its gzip.
async function readJson(element) {
  const stored = JSON.parse(element.textContent);
  if (typeof stored !== "string") return stored;
  const bytes = Uint8Array.from(atob(stored), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const FORMATS = {
  text: (value) => value,
  count: (value) => value.toLocaleString("en"),
  percent: (value) => (100 * value).toLocaleString("en", { minimumFractionDigits: 1, maximumFractionDigits: 1 }) + "%",
  number(value) {
    const size = Math.abs(value);
    if (size === 0) return "0";
    if (size < 1e-3 || size >= 1e9) return value.toExponential(2);
    return size < 999.5 ? value.toPrecision(3) : Math.round(value).toLocaleString("en");
  },
};

// An underscore ends a word, so CD4 finds hg19_CD4 but not CD44.
const wholeWord = (word) =>
  new RegExp(`(?<![\\p{L}\\p{N}])${word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}(?![\\p{L}\\p{N}])`, "u");

async function setUpTable(card) {
  const stored = await readJson(card.querySelector("script")), columns = stored.columns.map(unpack);
  const headings = [...card.querySelectorAll("th")];
  const forms = headings.map((heading) => heading.className);
  const texts = columns.filter((_, column) => forms[column] === "text");
  // The first rows are listed apart, so that the others can keep the order that packs best.
  const listed = new Set(stored.first), rows = [...listed];
  const others = [...columns[0].keys()].filter((row) => !listed.has(row));
  const search = card.querySelector("input"), more = card.querySelector(".paging button");
  const collator = new Intl.Collator("en", { numeric: true });
  let shown = FIRST_ROWS, names;

  function byColumn(column, ascending) {
    const values = columns[column], compare = forms[column] === "text" ? collator.compare : (a, b) => a - b;
    return (one, other) => {
      const a = values[one], b = values[other];
      return a === null || b === null ? (a === null) - (b === null) : (ascending ? 1 : -1) * compare(a, b);
    };
  }

  function matching(query) {
    if (!query) return [rows, ""];
    names ??= columns[0].map((_, row) => texts.map((column) => column[row]).join("\n").toLowerCase());
    const words = query.split(/\s+/), patterns = words.map(wholeWord);
    const partly = rows.filter((row) => words.every((word) => names[row].includes(word)));
    const found = partly.filter((row) => patterns.every((pattern) => pattern.test(names[row])));
    if (!found.length) return [partly, " have it as part of a word; none as a whole word"];
    const isExact = (row) => names[row].startsWith(`${query}\n`) || names[row] === query;
    return [[...found.filter(isExact), ...found.filter((row) => !isExact(row))], ""];
  }

  function show(query = search.value.trim().toLowerCase(), most = shown) {
    const [found, remark] = matching(query), body = card.querySelector("tbody");
    body.replaceChildren();
    for (const row of found.slice(0, most)) {
      const line = body.insertRow();
      columns.forEach((values, column) => {
        const textContent = values[row] === null ? "n/a" : FORMATS[forms[column]](values[row]);
        Object.assign(line.insertCell(), { className: forms[column], textContent });
      });
    }
    const all = FORMATS.count(rows.length);
    const none = stored.isCut ? `Not among the ${all} rows that this page holds; it may be in the full table.`
      : `None of the ${all} rows matches.`;
    card.querySelector("output").textContent =
      found.length ? `${FORMATS.count(body.rows.length)} of ${FORMATS.count(found.length)} rows${remark}` : none;
    more.hidden = most >= found.length;
  }

  function sortBy(heading, column) {
    const before = heading.getAttribute("aria-sort");
    const ascending = before ? before === "descending" : forms[column] === "text";
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
    rows.sort(byColumn(column, ascending));
    show();
  }

  for (const row of stored.then === null ? others : others.sort(byColumn(stored.then, false))) rows.push(row);
  headings.forEach((heading, column) => heading.addEventListener("click", () => sortBy(heading, column)));
  search.addEventListener("input", () => { shown = FIRST_ROWS; show(); });
  more.addEventListener("click", () => { shown += MORE_ROWS; show(); });
  addEventListener("beforeprint", () => show("", PRINTED_ROWS));
  addEventListener("afterprint", () => show());
  show();
}

function lookUp(link) {
  const search = document.querySelector(`${link.hash} input`);
  if (!search) return;
  search.value = link.textContent;
  search.dispatchEvent(new Event("input"));
}
