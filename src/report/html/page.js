const data = JSON.parse(document.getElementById("data").textContent);
const add = (id, ...children) => document.getElementById(id).append(...children);
const key = (text, style = "") => element("span", { class: `key ${style}` }, text);

/** What the new model is called. */
const FORM = data.blocks ? "blocks" : data.summary.format.toUpperCase();
const TITLE = data.blocks ? "Blocks" : FORM;

function leaveOut(id) {
  for (const each of document.querySelectorAll(`#${id}, nav a[href="#${id}"]`)) each.remove();
}

const NAME = { title: "Node", value: (row) => row.name, show: path, style: "name" };
const TYPE = { title: "Type", value: (row) => row.op_type, style: "wide" };

function showHeadline({ verdict, float_model, int8_model, comparison }) {
  const card = (figure, words) => add("headline", element("div", {}, element("strong", {}, figure), words));
  const ratio = (value, better, worse) => card(`${Math.max(value, 1 / value).toFixed(2)}×`, value >= 1 ? better : worse);
  card(verdict.status, comparison?.size_was_chosen ? "the check for a broken model" : "verdict");
  ratio(float_model.bytes / int8_model.bytes, "smaller", "larger");
  if (!comparison) return;
  if (comparison.timed_on_target) ratio(comparison.speedup, "faster on this host", "slower on this host");
  const outputs = comparison.outputs.map((output) => output.sqnr_db);
  const divergence = comparison.prompt && comparison.outputs[0].measures.find(({ name }) => name === "divergence");
  if (divergence) card(number(divergence.value), "divergence from float");
  else if (outputs.length)
    card(decibels(smallest(outputs)), outputs.length > 1 ? "signal-to-noise, worst output" : "signal-to-noise");
  if (comparison.top1_agreement !== null)
    card(`${(100 * comparison.top1_agreement).toFixed(1)}%`, "top-1 agreement with float");
}

/** The summary that the command prints: lines with a label in a margin of 13 columns, then warnings. */
function showSummary(text) {
  for (const line of text.split("\n").filter(Boolean)) {
    if (line.startsWith("warning: ")) add("warnings", element("li", {}, line));
    else add("summary", element("dt", {}, line.slice(0, 13).trim()), element("dd", {}, line.slice(13)));
  }
}

function showOutputs({ outputs }) {
  add("outputs", !outputs.length ? note("Nothing was compared.") : table(outputs, [
    { ...NAME, title: "Output" },
    { title: "Kind", value: (row) => row.kind },
    { title: "Measures", value: (row) => row.measures.join(", ") },
    { title: "Result", value: (row) => (row.passed ? "passed" : "failed") },
  ]));
}

function showChanges({ cause, changes }) {
  if (!cause && data.blocks) return leaveOut("changes");
  if (!cause) return add("changes", note("Nothing: there was no search."));
  const words = { range: "another range", compensated: "compensated rounding", dynamic: "a dynamic range",
                  weights: "integer weights only", float: "float" };
  add("changes", note(`The first proposal failed the check: ${cause}.`),
      table(changes, [NAME, TYPE, { title: "Change", value: (row) => words[row.change] },
                      { title: "Why", value: (row) => row.reason }]));
}

function showBlocks({ blocks, summary }) {
  if (!blocks?.length) return leaveOut("blocks");
  const measured = summary.blocks.compensated ? "its output on the samples" : "its weights";
  const count = (weights) => (weights ? weights.toLocaleString("en") : "shared");
  add("blocks",
      note(key("● Error", "orange"), ` is what each layer's own rounding does to ${measured}, as signal-to-noise; higher is better. `,
           key("▮ Bits"), " are those of each weight."),
      errorChart(blocks, (layer) => `${layer.bits} bits in blocks of ${layer.block}, ${decibels(layer.alone_db)}`),
      table(blocks, [
        NAME, TYPE,
        { title: "Weights", value: (row) => row.weights, show: count, style: "number wide", worst: -1 },
        { title: "Bits", value: (row) => row.bits, style: "number" },
        { title: "Block", value: (row) => row.block, style: "number" },
        { title: "Error", value: (row) => row.alone_db, show: decibels, style: "number" },
      ], "Error"));
}

function showLayers({ layers, samples, errors_missing }) {
  if (errors_missing) return add("layers", note(`Not measured: ${errors_missing}.`));
  if (!layers.length) return add("layers", note("No layer runs on integers."));
  add("layers",
      note(`Signal-to-noise of each layer's output on ${samples} sample${samples === 1 ? "" : "s"}; higher is better. `,
           key("● Alone", "orange"), " is the error that the layer makes from exact inputs. ",
           key("━ So far"), " includes all that comes before it."),
      errorChart(layers, (layer) => `${decibels(layer.alone_db)} alone, ${decibels(layer.so_far_db)} so far`),
      table(layers, [
        NAME, TYPE,
        { title: "Output", value: (row) => row.output, show: path, style: "name wide" },
        { title: "Alone", value: (row) => row.alone_db, show: decibels, style: "number" },
        { title: "So far", value: (row) => row.so_far_db, show: decibels, style: "number" },
      ], "Alone"));
}

function showTensors({ tensors }) {
  if (!tensors.length && data.blocks) return leaveOut("tensors");
  if (!tensors.length) return add("tensors", note("No activation has a fixed range."));
  const seen = (figure) => (row) => (row.seen ? figure(row.seen, row) : null);
  const between = (low, high) => `${number(low)}\u00a0… ${number(high)}`;
  add("tensors",
      note("The values other than zero that calibration saw, with logarithmic heights: ", key("inside"),
           " the chosen range, which is shaded, or ", key("clipped", "orange"),
           ". A tensor whose range comes from elsewhere has no histogram."),
      table(tensors, [
        { ...NAME, title: "Tensor" },
        { title: "Histogram", value: seen((each, row) => (each.max - each.min) / (row.high - row.low)),
          show: (_, row) => histogram(row), style: "picture", worst: -1 },
        { title: "Range", value: (row) => row.high - row.low, show: (_, row) => between(row.low, row.high),
          style: "number pair", worst: -1 },
        { title: "Seen", value: seen((each) => each.max - each.min),
          show: (_, row) => between(row.seen.min, row.seen.max), style: "number wide", worst: -1 },
        { title: "Zeros", value: seen((each) => each.zeros / each.values), show: percent, style: "number wide",
          worst: -1 },
        { title: "Clipped", value: seen((each) => each.clipped), show: percent, style: "number", worst: -1 },
      ], "Clipped"));
}

function showTimes({ times, batch, times_missing }) {
  if (times_missing) return add("times", note(`Not measured: ${times_missing}.`));
  const total = (side) => milliseconds(times.reduce((sum, row) => sum + (row[side] ?? 0), 0));
  const longer = (row) => Math.max(row.float_ms ?? 0, row.int8_ms ?? 0);
  const slowest = largest(times.map(longer)) || 1;
  const time = { show: milliseconds, style: "number", worst: -1 };
  add("times",
      note(`Each node's fastest run at batch ${batch}, on this host. They add up to ${total("float_ms")} in float and `,
           key(`${total("int8_ms")} in ${FORM}`), ". A dash marks a node that was fused into another."),
      table(times, [
        NAME, TYPE,
        { title: data.blocks ? "Kernels with blocks" : `${FORM} kernels`, value: (row) => row.kernels, style: "wide" },
        { title: "Both", value: longer, show: (_, row) => timeBars(row, slowest), style: "picture wide", worst: -1 },
        { title: "Float", value: (row) => row.float_ms, ...time },
        { title: TITLE, value: (row) => row.int8_ms, ...time },
        { title: "Saved", value: (row) => (row.float_ms ?? 0) - (row.int8_ms ?? 0), ...time, worst: 1 },
      ], TITLE));
}

function showFloats({ float_nodes }) {
  const why = (row) => row.reason + (row.integer_weights ? "; its weights are integers" : "");
  const columns = [NAME, { ...TYPE, style: "" }, { title: "Why", value: why }];
  add("floats", float_nodes.length ? table(float_nodes, columns) : note("Nothing."));
}

document.title = `${data.model}: bitgauge report`;
add("model", data.model);
showHeadline(data.summary);
showSummary(data.text);
for (const show of [showOutputs, showChanges, showBlocks, showLayers, showTensors, showTimes, showFloats])
  show(data);
