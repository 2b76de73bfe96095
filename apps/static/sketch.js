// The pen and the eraser. They edit the settings `drawing` and `erased`.

import {start, state, update} from "./session.js"
import {colour} from "./stage.js"
import {between, cut, decode, encode, gap, limited, trace} from "./strokes.js"

export const isDrawing = () => state.drawing !== null && !state.file

const tool = (name) => document.querySelector(`[name="tool"][value="${name}"]`)
export const takePen = () => (tool("pen").checked = true)

/** Makes the stage take strokes while its canvas has data-drag="draw". Returns their painter. */
export function sketchOn(stage, remember) {
  const text = (strokes) => encode(limited(strokes, start.maxSamples))
  let eraserAt = null

  const rub = (last) => {
    let strokes = decode(state.drawing)
    const move = (next) => {
      const steps = Math.max(1, Math.ceil((4 * gap(last, next)) / start.eraser))
      for (let k = 1; k <= steps; k++) strokes = cut(strokes, between(last, next, k / steps), start.eraser)
      last = next
      update({drawing: text(strokes)})
    }
    move(last)
    return move
  }

  stage.onDrag((event) => {
    if (stage.canvas.dataset.drag !== "draw") return
    remember()
    if (!tool("erase").checked) return trace(stage, event, "drawing", {fresh: !isDrawing(), changes: {erased: "", file: false}})
    if (!isDrawing()) return trace(stage, event, "erased")
    const move = rub(stage.place(event))
    return {move: (next) => move(stage.place(next))}
  })
  for (const type of ["pointermove", "pointerleave"]) {
    stage.canvas.addEventListener(type, (event) => {
      const was = eraserAt
      eraserAt = type === "pointermove" && tool("erase").checked ? stage.place(event) : null
      if (was || eraserAt) stage.repaint()
    })
  }

  return () => {
    if (isDrawing()) stage.lines(decode(state.drawing), 0.15 * state.brush * stage.scale + 6, colour("text"))
    if (eraserAt) stage.ring(...eraserAt, start.eraser, colour("warm"))
  }
}
