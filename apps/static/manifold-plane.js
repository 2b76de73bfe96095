// The latent plane: the decoded grid or the encoded examples, the marks on it, and its zoom.

import {refresher, unpack} from "./connection.js"
import {$, element} from "./dom.js"
import {backdrop, badge, classColour, densityImage, faintLines, inRows, specks} from "./paint.js"
import {ask, start, state, update, watch} from "./session.js"
import {colour, Stage} from "./stage.js"

const CLOUD = 2.25 // half the side of the square that holds a decoded cloud

export const clamp = (value, most = 6) => Math.max(-most, Math.min(most, value))

/** Decoded clouds on a lattice of codes, each in its own cell. */
export function paintGrid(stage, {pitch, codes, points}, asDensities = false) {
  const [places, all] = [inRows(unpack(codes), 2), unpack(points)]
  const side = pitch * stage.scale
  inRows(all, all.length / places.length).forEach((cloud, k) => {
    const [x, y] = places[k]
    if (asDensities) {
      const image = densityImage(cloud, CLOUD, 40, 0.3, colour("text"))
      return stage.context.drawImage(image, stage.left(x) - side / 2, stage.top(y) - side / 2, side, side)
    }
    const placed = cloud.map((value, i) => places[k][i % 2] + (value * pitch) / (2 * CLOUD))
    specks(stage, placed, colour("text"), {radius: Math.max(0.6, side / 70), alpha: 0.8})
  })
}

function paintExamples(stage, {codes, labels, classes}) {
  specks(stage, codes, (i) => classColour(labels[i]), {radius: 2.1, alpha: 0.7})
  const places = inRows(codes, 2)
  classes.forEach((name, label) => {
    const own = places.filter((_, i) => labels[i] === label)
    const median = (k) => own.map((place) => place[k]).sort((a, b) => a - b)[own.length >> 1]
    if (own.length) badge(stage, [median(0), median(1)], name.slice(0, 12), classColour(label))
  })
}

/** `marks()` gives {code, posterior, walker}; `point(place or null)` hears of the hovering pointer. */
export function makePlane({marks, point, choose}) {
  let grid = start.grid
  let examples = null
  // The background changes seldom, so it is kept as a picture under the moving marks.
  let [kept, keptFor] = [element("canvas"), null]

  const plane = new Stage($("plane"), (stage) => {
    const {context, canvas} = stage
    stage.look(state.centre_x, state.centre_y, start.extent / state.zoom)
    const wanted = [canvas.width, canvas.height, colour("text"), state.plane, state.zoom, state.centre_x, state.centre_y].join()
    if (keptFor === wanted) context.drawImage(kept, 0, 0, stage.width, stage.height)
    else {
      backdrop(stage)
      for (const radius of [1, 2]) stage.ring(0, 0, radius, colour("neutral"))
      if (state.plane !== "data") paintGrid(stage, grid, state.plane === "densities")
      else if (examples) paintExamples(stage, examples)
      Object.assign(kept, {width: canvas.width, height: canvas.height}).getContext("2d").drawImage(canvas, 0, 0)
      keptFor = wanted
    }
    paintMarks(stage, marks())
  })

  const renew = refresher("plane", async () => {
    if (state.plane !== "data") grid = await ask("grid")
    else if (!examples) {
      const found = await ask("codes")
      examples = {...found, codes: unpack(found.codes), labels: unpack(found.labels)}
    }
    keptFor = null
    plane.repaint()
  })
  watch((touched) => touched("plane", "zoom", "centre_x", "centre_y") && renew())
  if (state.plane === "data") renew()

  /** The place stays where it is on the screen. */
  function zoomAbout([x, y], factor) {
    const zoom = Math.max(1, Math.min(16, +(state.zoom * factor).toFixed(3)))
    const moved = (centre, place) => +clamp(place + ((centre - place) * state.zoom) / zoom, 2 * start.extent * (1 - 1 / zoom)).toFixed(3)
    update({zoom, centre_x: moved(state.centre_x, x), centre_y: moved(state.centre_y, y)})
  }
  $("zoom-in").onclick = () => zoomAbout([state.x, state.y], 2)
  $("zoom-out").onclick = () => zoomAbout([state.x, state.y], 1 / 2)

  const {canvas} = plane
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault()
    zoomAbout(plane.place(event), 2 ** clamp(-event.deltaY / 300, 1))
  }, {passive: false})
  canvas.addEventListener("pointermove", (event) => event.buttons || point(plane.place(event)))
  canvas.addEventListener("pointerleave", () => point(null))
  plane.onDrag((event) => {
    const move = (next) => choose(plane.place(next))
    move(event)
    return {move}
  })
  plane.onArrows(([right, up]) => choose([state.x + (0.1 * right) / state.zoom, state.y + (0.1 * up) / state.zoom]))
  return plane
}

function paintMarks(stage, {code, posterior, walker}) {
  const ends = [["A", state.from_x, state.from_y], ["B", state.to_x, state.to_y]].filter(([, x, y]) => x !== null && y !== null)
  if (ends.length === 2) faintLines(stage, [ends.map(([, ...place]) => place)], 2.5, colour("green"), 0.8)
  if (walker) specks(stage, walker, colour("green"), {radius: 6})
  for (const [name, ...place] of ends) badge(stage, place, name, colour("green"))

  const [x, y] = code
  stage.ring(x, y, 15 / stage.scale, colour("stage"), 6)
  stage.ring(x, y, 15 / stage.scale, colour("accent"), 3)
  if (!posterior) return
  const [[cx, cy], [a, , b, c]] = [posterior.code, posterior.factor]
  const turns = Array.from({length: 41}, (_, k) => [Math.cos((k * Math.PI) / 20), Math.sin((k * Math.PI) / 20)])
  stage.lines([turns.map(([u, v]) => [cx + 3 * a * u, cy + 3 * (b * u + c * v)])], 2.5, colour("warm"))
}
