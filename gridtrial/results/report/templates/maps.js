// Draws t-SNE maps side by side, in the colours and with the path that the reader chooses.
function drawMap(id, data) {
  const [colour, path] = document.getElementById(`${id}-controls`).querySelectorAll("select");
  const all = data.times.map((_, row) => row), views = Object.entries(data.views);
  const pick = (values, rows) => rows.map(row => values[row]);
  const hover = all.map(row => [
    data.timed ? `${data.times[row]} s` : `row ${data.times[row] + 1}`,
    ...data.labels.slice(0, 3).map(label => label.levels[label.codes[row]]),
    ...data.values.map(([name, values]) => `${name}: ${values[row] ?? "missing"}`),
  ].join("<br>"));

  // The most central point of each stretch, since neighbours in time scatter over their cluster.
  function waypoints([x, y]) {
    const rows = all.filter(row => data.runs[row] == path.value), size = Math.ceil(rows.length / 40), found = [];
    for (let at = 0; at < rows.length; at += size) {
      const stretch = rows.slice(at, at + size);
      const costs = stretch.map(a => stretch.reduce((sum, b) => sum + Math.hypot(x[a] - x[b], y[a] - y[b]), 0));
      found.push(stretch[costs.indexOf(Math.min(...costs))]);
    }
    return found;
  }

  function draw() {
    const label = data.labels[colour.value], traces = [];
    const layout = { height: views.length > 1 ? 450 : 650, margin: { l: 10, r: 10, t: 45, b: 10 }, annotations: [],
      font: { family: "system-ui, sans-serif", size: 12 }, hovermode: "closest", showlegend: true,
      legend: { orientation: "h", y: -0.02, yanchor: "top", itemsizing: "constant" } };
    const timeScale = { color: data.times, colorscale: "Viridis", colorbar: { title: { text: data.timed ? "s" : "row" } } };
    // The commonest is drawn first, so that it hides no other.
    const sets = !label ? [{ name: "time", rows: all }] : label.levels
      .map((name, code) => ({ name, rows: all.filter(row => label.codes[row] == code), color: label.colours[code] }))
      .sort((a, b) => b.rows.length - a.rows.length);
    views.forEach(([view, points], number) => {
      const n = number ? number + 1 : "", domain = [number / views.length + 0.005, (number + 1) / views.length - 0.005];
      const bare = { showticklabels: false, showgrid: false, zeroline: false, showline: true, mirror: true, linecolor: "#bbb" };
      layout[`xaxis${n}`] = { ...bare, domain, anchor: `y${n}` };
      layout[`yaxis${n}`] = { ...bare, anchor: `x${n}` };
      layout.annotations.push({ text: view, showarrow: false, xref: "paper", yref: "paper", x: (domain[0] + domain[1]) / 2,
        y: 1, xanchor: "center", yanchor: "bottom" });
      const trace = (name, rows) => ({ type: "scatter", name, legendgroup: name, showlegend: !number, xaxis: `x${n}`,
        yaxis: `y${n}`, x: pick(points[0], rows), y: pick(points[1], rows), hovertext: pick(hover, rows), hoverinfo: "text" });
      for (const { name, rows, color } of sets) {
        const marker = { size: 4, ...(label ? { color } : { ...timeScale, showscale: !number }) };
        traces.push({ ...trace(name, rows), mode: "markers", marker, showlegend: !number && !!label });
      }
      const way = waypoints(points), last = way.length - 1;
      if (way.length) traces.push({ ...trace("path", way), mode: "lines+markers", line: { color: "rgba(0,0,0,0.55)", width: 1 },
        marker: { color: "#111", line: { width: 0 }, opacity: 1, size: way.map((_, at) => at % last ? 3 : 9), symbol: way.map((_, at) => at == last ? "square" : "circle") } });
    });
    Plotly.react(id, traces, layout, options);
  }
  colour.onchange = path.onchange = draw;
  draw();
}
