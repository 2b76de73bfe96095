// Marks that several labs put on a stage: many dots at speed, arrows, level lines and densities.

import {element} from "./dom.js"
import {blend, colour} from "./stage.js"

/** Ten colours that stay apart on light and on dark. A class always has its name beside it too. */
const CLASS_COLOURS = ["#3f7fe0", "#e07b1f", "#1fa37f", "#d9508f", "#8d6be0", "#a08a16", "#2aa9c9", "#d94a45", "#6fa030", "#8a8f9e"]
export const classColour = (k) => CLASS_COLOURS[k % CLASS_COLOURS.length]

/** From blue through pink to orange, as `share` runs from 0 to 1. */
export const ramp = (share) => (share < 0.5 ? blend("accent", "pink", 2 * share) : blend("pink", "warm", 2 * share - 1))

/** The stage's own colour under everything, so that a saved picture has it too. */
export function backdrop({context, width, height}) {
  context.fillStyle = colour("stage")
  context.fillRect(0, 0, width, height)
}

/** A radius in pixels at which `n` dots look like one cloud. */
export const dotSize = (stage, n) => Math.max(0.9, Math.min(4.5, (0.095 * Math.min(stage.width, stage.height)) / Math.sqrt(n)))

/** Equal dots at the `offset`-th number of each row and the next. `fill` is a colour, or gives a row's. */
export function specks(stage, rows, fill, {stride = 2, offset = 0, radius = dotSize(stage, rows.length / stride), alpha = 1} = {}) {
  const {context} = stage
  context.globalAlpha = alpha
  let ink = null
  for (let i = 0, k = offset; k < rows.length; i++, k += stride) {
    const wanted = typeof fill === "function" ? fill(i) : fill
    if (wanted !== ink) context.fillStyle = ink = wanted
    const [x, y] = [stage.left(rows[k]), stage.top(rows[k + 1])]
    if (radius < 1.3) context.fillRect(x - radius, y - radius, 2 * radius, 2 * radius)
    else {
      context.beginPath()
      context.arc(x, y, radius, 0, 2 * Math.PI)
      context.fill()
    }
  }
  context.globalAlpha = 1
}

/** [left, bottom, right, top] of rows that start with x, y. */
export function bounds(rows, stride) {
  const box = [Infinity, Infinity, -Infinity, -Infinity]
  for (let i = 0; i < rows.length; i += stride) {
    for (const k of [0, 1]) {
      box[k] = Math.min(box[k], rows[i + k])
      box[k + 2] = Math.max(box[k + 2], rows[i + k])
    }
  }
  return box
}

/** Rows of `stride` numbers as arrays. */
export const inRows = (numbers, stride) => Array.from({length: numbers.length / stride}, (_, i) => numbers.subarray(stride * i, stride * (i + 1)))

export function faintLines(stage, paths, width, stroke, alpha) {
  stage.context.globalAlpha = alpha
  stage.lines(paths, width, stroke)
  stage.context.globalAlpha = 1
}

/** Arrows from the places of a lattice. Length follows the root of the speed, up to the lattice's pitch. */
export function arrows(stage, places, velocities) {
  const pitch = places[2] - places[0]
  const speeds = inRows(velocities, 2).map(([u, v]) => Math.hypot(u, v))
  const fast = Math.max(0.05, speeds.toSorted((a, b) => a - b)[Math.floor(0.9 * speeds.length)])
  const paths = speeds.flatMap((speed, i) => {
    if (!speed) return []
    const length = 0.75 * pitch * Math.sqrt(Math.min(1, speed / fast))
    const [u, v] = [0, 1].map((k) => (velocities[2 * i + k] * length) / speed)
    const [x, y] = [places[2 * i] + u / 2, places[2 * i + 1] + v / 2]
    return [[[x - u, y - v], [x, y]], [[x - 0.3 * u - 0.18 * v, y - 0.3 * v + 0.18 * u], [x, y], [x - 0.3 * u + 0.18 * v, y - 0.3 * v - 0.18 * u]]]
  })
  faintLines(stage, paths, 1, colour("muted"), 0.6)
}

/** `levels` holds each level's paths, from the lowest, which is drawn strongest. */
export function levelLines(stage, levels) {
  levels.forEach((paths, k) => faintLines(stage, paths, 1.2, colour("green"), 0.6 - (0.45 * k) / levels.length))
}

/** Equal points `[x, y, …]` in the square ±`half`, blurred into a canvas of this size and colour. */
export function densityImage(points, half, size, blur, ink) {
  const density = new Float32Array(size * size)
  const radius = (blur * size) / (2 * half)
  for (let i = 0; i < points.length; i += 2) {
    const [cx, cy] = [points[i] + half, half - points[i + 1]].map((place) => (place * size) / (2 * half))
    for (let y = Math.max(0, Math.floor(cy - radius)); y < Math.min(size, cy + radius); y++) {
      for (let x = Math.max(0, Math.floor(cx - radius)); x < Math.min(size, cx + radius); x++) {
        density[y * size + x] += Math.max(0, 1 - ((x + 0.5 - cx) ** 2 + (y + 0.5 - cy) ** 2) / radius ** 2) ** 2
      }
    }
  }
  const peak = density.reduce((a, b) => Math.max(a, b), 1e-9)
  return tinted(density.map((value) => Math.min(1, (1.3 * value) / peak)), size, ink)
}

/** A square canvas of one colour, whose opacities, from 0 to 1, are given row by row. */
export function tinted(opacities, size, ink) {
  const pixels = new ImageData(size, size)
  opacities.forEach((value, k) => (pixels.data[4 * k + 3] = 255 * value))
  const image = element("canvas", {width: size, height: size})
  const context = image.getContext("2d")
  context.putImageData(pixels, 0, 0)
  Object.assign(context, {globalCompositeOperation: "source-in", fillStyle: ink}).fillRect(0, 0, size, size)
  return image
}

/** A round handle with a letter or two on it. */
export function badge(stage, [x, y], text, fill) {
  const {context} = stage
  const size = parseFloat(getComputedStyle(stage.canvas).fontSize)
  Object.assign(context, {font: `700 ${0.85 * size}px system-ui, sans-serif`, textAlign: "center", textBaseline: "middle"})
  const width = Math.max(1.4 * size, context.measureText(text).width + 0.7 * size)
  context.beginPath()
  context.roundRect(stage.left(x) - width / 2, stage.top(y) - 0.7 * size, width, 1.4 * size, size)
  Object.assign(context, {fillStyle: colour("card"), strokeStyle: fill, lineWidth: 2}).fill()
  context.stroke()
  context.fillStyle = colour("text")
  context.fillText(text, stage.left(x), stage.top(y) + 0.05 * size)
}
