// The task's own picture, as training goes: a confusion matrix, a manifold, a flock or a flow.

import {unpack} from "./connection.js"
import {paintGrid} from "./manifold-plane.js"
import {bounds, inRows, levelLines, specks} from "./paint.js"
import {blend, colour} from "./stage.js"

export const PICTURES = {
  classifier: ["Confusion", "True class down, answer across"],
  vae: ["Its manifold", "Decoded on a grid of codes"],
  flock: ["A flock’s end", "Grey: start. Orange: true. Blue: predicted"],
  flow: ["The flow", "Orange: last snapshot. Blue: flowed there"],
}

export function paintPicture(stage, picture) {
  if (picture.matrix) return paintMatrix(stage, picture)
  if (picture.grid) {
    stage.look(0, -0.25, 1.85, 2.15)
    return paintGrid(stage, picture.grid)
  }
  const clouds = picture.clouds.map(([name, points]) => [name, unpack(points)])
  const [left, bottom, right, top] = bounds([...clouds[0][1], ...clouds[1][1]], 2)
  stage.look((left + right) / 2, (bottom + top) / 2, 0.58 * (right - left) || 1, 0.66 * (top - bottom) || 1)
  if (picture.contours) levelLines(stage, picture.contours.map((lines) => lines.map((line) => inRows(unpack(line), 2))))
  for (const [name, points] of clouds) specks(stage, points, colour(name), {radius: 2, alpha: 0.8})
}

function paintMatrix(stage, {matrix, classes}) {
  const {context, width, height} = stage
  const em = parseFloat(getComputedStyle(stage.canvas).fontSize)
  const names = classes.map((name) => (name.length > 8 ? `${name.slice(0, 7)}…` : name))
  const margin = 0.6 * em * (Math.max(...names.map((name) => name.length)) + 0.8)
  const [across, down] = [Math.min(4 * em, (width - margin - 12) / names.length), Math.min(3 * em, (height - 3.3 * em) / names.length)]
  const [left, top] = [(width + margin - across * names.length) / 2, (height - down * names.length) / 2 - 0.15 * em]
  const write = (text, x, y, fill, align = "center") => {
    Object.assign(context, {fillStyle: fill, textAlign: align})
    if (down > 8) context.fillText(text, x, y, align === "center" ? across - 2 : margin)
  }
  Object.assign(context, {font: `${Math.min(0.85 * em, 0.75 * down)}px system-ui, sans-serif`, textBaseline: "middle"})
  matrix.forEach((row, i) => {
    const total = row.reduce((a, b) => a + b) || 1
    write(names[i], left - 5, top + (i + 0.5) * down, colour("muted"), "right")
    write(names[i], left + (i + 0.5) * across, top - 0.6 * em, colour("muted"))
    row.forEach((n, j) => {
      const share = Math.sqrt(n / total)
      context.fillStyle = blend("hover", i === j ? "accent" : "warm", share)
      context.fillRect(left + j * across + 1, top + i * down + 1, across - 2, down - 2)
      if (n) write(n, left + (j + 0.5) * across, top + (i + 0.5) * down + 1, colour(share > 0.6 ? "on-accent" : "text"))
    })
  })
}
