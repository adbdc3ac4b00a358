/** A picture that stretches to the width of its cell. */
function strip(width, height, label, ...children) {
  const attributes = { viewBox: `0 0 ${width} ${height}`, height, preserveAspectRatio: "none", role: "img" };
  return shape("svg", attributes, shape("title", {}, label), ...children);
}

/** Heights are logarithmic, or the tails that a range clips could not be seen. */
function histogram({ seen, low, high }) {
  const [width, height] = [seen.bins.length, 30];
  const place = (value) => ((value - seen.from) / (seen.to - seen.from)) * width;
  const tallest = Math.log1p(Math.max(1, largest(seen.bins)));
  const paths = { kept: "", clipped: "" };
  seen.bins.forEach((count, bin) => {
    if (count === 0) return;
    const top = (height * (1 - Math.log1p(count) / tallest)).toFixed(1);
    const inside = bin + 0.5 >= place(low) && bin + 0.5 <= place(high);
    paths[inside ? "kept" : "clipped"] += `M${bin} ${height}V${top}h1V${height}z`;
  });
  const label = `${seen.values.toLocaleString("en")} values, drawn from ${number(seen.from)} to ${number(seen.to)}`;
  return strip(width, height, label,
               shape("rect", { class: "span", x: place(low), width: place(high) - place(low), height }),
               ...Object.entries(paths).map(([style, d]) => shape("path", { class: style, d })));
}

function timeBars(row, slowest) {
  const bar = (style, y, time) => shape("rect", { class: style, y, height: 7, width: (100 * (time ?? 0)) / slowest });
  return strip(100, 16, `float above, ${FORM} below`, bar("before", 0, row.float_ms), bar("after", 9, row.int8_ms));
}

/**
 * Signal-to-noise along the network, with bars beneath if the layers have `bits`. Pointing at a layer names it and
 * shows `tell(layer)`. The filter thins out the dots.
 */
function errorChart(layers, tell) {
  const has = (value) => value !== null && value !== undefined;
  const widths = [...new Set(layers.map((layer) => layer.bits).filter(has))];
  const band = widths.length ? 64 : 0;
  const [height, left, right, top, bottom] = [220 + band, 44, 16, 10, 24];
  const bitsY = (bits) => height - bottom - ((band - 20) * bits) / 8;
  // An exact layer would flatten the rest, so it is drawn at the top.
  const values = layers.flatMap((layer) => [layer.so_far_db, layer.alone_db]).filter((db) => has(db) && db < 100);
  const low = values.length ? Math.max(-30, 10 * Math.floor(smallest(values) / 10)) : 0;
  const high = Math.max(low + 10, values.length ? 10 * Math.ceil(largest(values) / 10) : 100);
  const y = (db) =>
    top + (height - top - bottom - band) * (1 - (Math.min(Math.max(db, low), high) - low) / (high - low));

  const chart = shape("svg", { class: "chart", width: "100%", height, role: "img",
                               "aria-label": "Signal-to-noise of each layer, in the order of the network" });
  const readout = element("p", { class: "note readout" });

  function draw() {
    const width = chart.getBoundingClientRect().width;
    const pitch = (width - left - right) / layers.length;
    const x = (index) => left + pitch * (index + 0.5);
    const points = (key, wanted) =>
      layers.flatMap((layer, index) =>
        has(layer[key]) && wanted(layer) ? [`${x(index).toFixed(1)} ${y(layer[key]).toFixed(1)}`] : []);

    chart.replaceChildren();
    for (let db = low; db <= high; db += high - low > 20 ? 10 : 5) {
      chart.append(shape("line", { class: "grid", x1: left, x2: width - right, y1: y(db), y2: y(db) }),
                   shape("text", { x: left - 6, y: y(db) + 4, "text-anchor": "end" }, `${db} dB`));
    }
    for (const bits of widths) {
      const gap = pitch >= 4 ? 1 : 0;
      const bar = (index) => `M${(left + pitch * index).toFixed(2)} ${bitsY(0)}V${bitsY(bits)}h${pitch - gap}V${bitsY(0)}z`;
      const d = layers.map((layer, index) => (layer.bits === bits ? bar(index) : "")).join("");
      chart.append(shape("path", { class: "bits", "data-bits": bits, d }),
                   shape("text", { x: left - 6, y: bitsY(bits) + 4, "text-anchor": "end" }, `${bits} bits`));
    }
    const every = [1, 2, 5, 10, 20, 50, 100, 200, 500].find((step) => step * pitch >= 44) ?? 1000;
    for (let place = every; place <= layers.length; place += every)
      chart.append(shape("text", { x: x(place - 1), y: height - 6, "text-anchor": "middle" }, place));

    const line = points("so_far_db", () => true);
    const dots = points("alone_db", (layer) => matches([layer.name, layer.op_type, layer.output]));
    const cursor = shape("line", { class: "cursor", y1: top, y2: height - bottom, visibility: "hidden" });
    chart.append(cursor, shape("path", { class: "line", d: line.length ? `M${line.join("L")}h0` : "" }),
                 shape("path", { class: "dots", "stroke-width": dots.length > width / 4 ? 3 : 6,
                                 d: dots.map((point) => `M${point}h0`).join("") }));

    chart.onpointermove = chart.onpointerdown = (event) => {
      const under = Math.floor((event.clientX - chart.getBoundingClientRect().left - left) / pitch);
      const index = Math.min(Math.max(under, 0), layers.length - 1);
      const layer = layers[index];
      filled(cursor, { x1: x(index), x2: x(index), visibility: "visible" }, []);
      readout.textContent = `${index + 1}. ${layer.name} (${layer.op_type}): ${tell(layer)}`;
    };
  }

  filter.addEventListener("input", draw);
  new ResizeObserver(draw).observe(chart);
  return element("div", {}, chart, readout);
}
