// Paints a flight: the ground's grid, the predicted density, trails and birds.

import {backdrop, bounds, tinted} from "./paint.js"
import {colour} from "./stage.js"

const FLOCK_COLOURS = ["accent", "warm", "green", "pink"]
const flockColour = (marks, i) => colour(FLOCK_COLOURS[marks[2 * i + 1] % FLOCK_COLOURS.length])

/** Fixed to the ground, so that it shows the flock's drift and the camera's zoom. */
export function paintGround(stage) {
  const {context, view, width, height, scale} = stage
  backdrop(stage)
  const step = 2 ** Math.ceil(Math.log2(50 / scale))
  const pitch = step * scale
  context.fillStyle = colour("hover")
  for (let x = stage.left(Math.round(view.x / step) * step) % pitch; x < width; x += pitch) context.fillRect(Math.round(x), 0, 1, height)
  for (let y = stage.top(Math.round(view.y / step) * step) % pitch; y < height; y += pitch) context.fillRect(0, Math.round(y), width, 1)
}

/** The predicted positions as a soft density, drawn once and then only placed. */
export class Ghost {
  #image = null
  #ink = null

  constructor(points, marks) {
    Object.assign(this, {points, marks, box: bounds(points, 2)})
  }

  paint(stage, [dx, dy]) {
    const [left, bottom, right, top] = this.box
    const blur = Math.max(0.55, 0.035 * Math.max(right - left, top - bottom))
    const side = Math.max(right - left, top - bottom) + 2 * blur
    if (this.#ink !== colour("muted")) this.#render(left - blur, top + blur, side, blur)
    stage.context.globalAlpha = 0.62
    stage.context.drawImage(this.#image, stage.left(left - blur + dx), stage.top(top + blur + dy), side * stage.scale, side * stage.scale)
    stage.context.globalAlpha = 1
  }

  #render(left, top, side, blur) {
    const size = 192
    const radius = (blur * size) / side
    const density = new Float32Array(size * size)
    for (let i = 0; i < this.points.length / 2; i++) {
      const [cx, cy] = [((this.points[2 * i] - left) * size) / side, ((top - this.points[2 * i + 1]) * size) / side]
      for (let y = Math.max(0, Math.floor(cy - radius)); y < Math.min(size, cy + radius); y++) {
        for (let x = Math.max(0, Math.floor(cx - radius)); x < Math.min(size, cx + radius); x++) {
          density[y * size + x] += this.marks[2 * i] * Math.max(0, 1 - ((x + 0.5 - cx) ** 2 + (y + 0.5 - cy) ** 2) / radius ** 2) ** 2
        }
      }
    }
    const peak = density.reduce((a, b) => Math.max(a, b))
    this.#image = tinted(density.map((value) => (value / peak) ** 0.55), size, (this.#ink = colour("muted")))
  }
}

/** The whole path so far of the first birds, which are a fair sample. */
export function paintTrails(stage, frames, index, rows) {
  const past = []
  for (let k = 0; k <= index; k += 1 + Math.floor(k / 12)) past.push(frames[k].rows)
  past.push(rows)
  stage.context.globalAlpha = 0.35
  for (let i = 0; i < Math.min(rows.length / 4, 120); i++) {
    const path = past.filter((old) => old.length > 4 * i).map((old) => [old[4 * i], old[4 * i + 1]])
    stage.lines([path], 1, flockColour(frames[index].marks, i))
  }
  stage.context.globalAlpha = 1
}

/** Darts that point along each bird's velocity. */
export function paintBirds(stage, rows, marks) {
  const {context} = stage
  const n = rows.length / 4
  const size = Math.max(3.2, Math.min(8, 90 / Math.sqrt(n))) * Math.max(0.8, Math.min(stage.width, stage.height) / 520)
  const dart = (i) => {
    const [x, y] = [stage.left(rows[4 * i]), stage.top(rows[4 * i + 1])]
    const speed = Math.hypot(rows[4 * i + 2], rows[4 * i + 3])
    const [u, v] = speed ? [(size * rows[4 * i + 2]) / speed, (-size * rows[4 * i + 3]) / speed] : [0, -size]
    context.moveTo(x + 1.3 * u, y + 1.3 * v)
    context.lineTo(x - 0.8 * u + 0.55 * v, y - 0.8 * v - 0.55 * u)
    context.lineTo(x - 0.8 * u - 0.55 * v, y - 0.8 * v + 0.55 * u)
  }
  // A colour is set once for a run of birds, and the runs are short, so that no flock hides another.
  for (let first = 0; first < n; first += 100) {
    FLOCK_COLOURS.forEach((name, k) => {
      context.fillStyle = colour(name)
      for (let i = first; i < Math.min(n, first + 100); i++) {
        if (marks[2 * i + 1] % FLOCK_COLOURS.length !== k) continue
        context.beginPath()
        dart(i)
        context.fill()
      }
    })
  }
}
