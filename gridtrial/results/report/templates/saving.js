// Buttons that save a figure as PNG, SVG or PDF. The PDF holds a lossless image, since SVG is the vector form.
const PRINT_SCALE = 4;

async function figureFile(id, format) {
  const { offsetWidth: width, offsetHeight: height } = document.getElementById(id);
  const size = { format: format == "svg" ? "svg" : "png", width, height, scale: format == "svg" ? 1 : PRINT_SCALE };
  const image = await (await fetch(await Plotly.toImage(id, size))).blob();
  return format == "pdf" ? pdfOf(await createImageBitmap(image), 0.75 * width, 0.75 * height) : image;
}

async function pdfOf(bitmap, widthPt, heightPt) {
  const { width, height } = bitmap, canvas = new OffscreenCanvas(width, height).getContext("2d");
  canvas.drawImage(bitmap, 0, 0);
  const rgba = canvas.getImageData(0, 0, width, height).data, rgb = new Uint8Array(3 * width * height);
  for (let at = 0; at < rgb.length; at++) rgb[at] = rgba[at + Math.floor(at / 3)];
  const packed = await new Response(new Blob([rgb]).stream().pipeThrough(new CompressionStream("deflate"))).blob();
  const stream = (keys, body) => [`<< ${keys} /Length ${body.size} >>\nstream\n`, body, "\nendstream"];
  const objects = [
    ["<< /Type /Catalog /Pages 2 0 R >>"],
    ["<< /Type /Pages /Kids [3 0 R] /Count 1 >>"],
    [`<< /Type /Page /Parent 2 0 R /MediaBox [0 0 ${widthPt} ${heightPt}] /Contents 4 0 R /Resources << /XObject << /F 5 0 R >> >> >>`],
    stream("", new Blob([`${widthPt} 0 0 ${heightPt} 0 0 cm /F Do`])),
    stream(`/Type /XObject /Subtype /Image /Width ${width} /Height ${height} /ColorSpace /DeviceRGB /BitsPerComponent 8 /Filter /FlateDecode`, packed),
  ];
  let file = new Blob(["%PDF-1.4\n"]), index = `xref\n0 ${objects.length + 1}\n0000000000 65535 f \n`;
  objects.forEach((parts, number) => {
    index += `${String(file.size).padStart(10, "0")} 00000 n \n`;
    file = new Blob([file, `${number + 1} 0 obj\n`, ...parts, "\nendobj\n"]);
  });
  const trailer = `trailer\n<< /Size ${objects.length + 1} /Root 1 0 R >>\nstartxref\n${file.size}\n%%EOF\n`;
  return new Blob([file, index, trailer], { type: "application/pdf" });
}

function offerSaving(id) {
  const bar = Object.assign(document.createElement("div"), { className: "save", textContent: "Save as" });
  for (const format of ["png", "svg", "pdf"]) {
    const save = async () => {
      const href = URL.createObjectURL(await figureFile(id, format));
      Object.assign(document.createElement("a"), { href, download: `${id}.${format}` }).click();
    };
    bar.append(Object.assign(document.createElement("button"), { textContent: format.toUpperCase(), onclick: save }));
  }
  document.getElementById(id).after(bar);
}
