// Paints one side of a flow: its landscape, target or snapshots, layers, and particles.

import {unpack} from "./connection.js"
import {arrows, backdrop, dotSize, faintLines, inRows, levelLines, ramp, specks} from "./paint.js"
import {colour} from "./stage.js"

const HUES = 12
const TRAILED = 200 // particles

/** The parts of the server's scene that stand still, unpacked. */
export const unpackScene = (scene) => ({
  ...scene,
  probes: unpack(scene.probes),
  target: scene.target && unpack(scene.target),
  contours: scene.contours.map((levels) => levels.map((lines) => lines.map((line) => inRows(unpack(line), 2)))),
  snapshots: scene.snapshots?.map(({time, points}) => ({time, points: unpack(points)})),
})

/** `layers` says which of contours, field, plan, trails and target to show. */
export function paintFlow(stage, scene, {frames, frame, index}, side, layers) {
  stage.look(0, 0, ...scene.half)
  backdrop(stage)
  if (layers.contours) levelLines(stage, scene.contours[side] ?? [])
  if (scene.target && layers.target) specks(stage, scene.target, colour("neutral"), {radius: 1.5 * dotSize(stage, scene.target.length / 2)})
  scene.snapshots?.forEach(({points}, k, all) => specks(stage, points, ramp(k / (all.length - 1)), {alpha: 0.42}))
  const view = frame?.sides[side]
  if (!view) return

  const {rows, marks} = frame
  const [stride, offset, n] = [2 * frame.sides.length, 2 * side, marks.length / 2]
  const at = (rows, i) => [rows[stride * i + offset], rows[stride * i + offset + 1]]
  if (layers.field && view.field) arrows(stage, scene.probes, unpack(view.field))
  if (layers.plan && view.plan && scene.target) {
    const moves = inRows(unpack(view.plan), 2).map(([i, j]) => [at(rows, i), scene.target.subarray(2 * j, 2 * j + 2)])
    faintLines(stage, moves, 0.7, colour("muted"), 0.35)
  }

  const hues = Array.from({length: HUES}, (_, k) => ramp(k / (HUES - 1)))
  const fill = scene.snapshots ? () => colour("text") : (i) => hues[Math.floor(HUES * marks[2 * i + 1])] ?? colour("green")
  if (layers.trails) {
    const past = frames.slice(0, index).filter((_, k) => k % Math.ceil(index / 40) === 0)
    for (let i = 0; i < n; i += Math.ceil(n / TRAILED)) {
      const path = [...past, frame].filter((old) => old.marks.length > 2 * i).map((old) => at(old.rows, i))
      faintLines(stage, [path], 1, fill(i), 0.35)
    }
  }
  specks(stage, rows, fill, {stride, offset, radius: (scene.snapshots ? 0.85 : 1) * dotSize(stage, n)})
}
