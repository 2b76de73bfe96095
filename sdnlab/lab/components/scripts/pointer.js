// Turns a stage's pointer, wheel and keys into the gestures that gestures.py reads.

const ARROWS = {ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1], Enter: [0, 0]}

/**
 * `shown` is the stage's state, and `emit(kind, x, y, more)` queues a gesture.
 * @param {import("sdnlab/paint").Surface} surface
 * @returns {{drag: Fields | null, place: Place | null}} the drag under way, and where the pointer is
 */
export function takePointer(surface, shown, emit, repaint) {
  const {canvas} = surface
  const pointer = {drag: null, place: null}
  /** A drag keeps the box that it began in, since its first ink may put a file's card away and so move the canvas. @returns {Place} */
  const placeOf = (event) => {
    const [box, [x, y, halfWidth, halfHeight]] = [pointer.drag?.box ?? canvas.getBoundingClientRect(), surface.view]
    const scale = Math.min(box.width / halfWidth, box.height / halfHeight) / 2
    return [x + (event.clientX - box.left - box.width / 2) / scale, y - (event.clientY - box.top - box.height / 2) / scale]
  }
  const turn = (right, down) => {
    const [yaw, pitch] = surface.camera
    surface.camera = [yaw - right, Math.max(-Math.PI / 2, Math.min(Math.PI / 2, pitch + down))]
    emit("turn", ...surface.camera)
  }
  const lift = () => {
    if (pointer.drag && !shown.turns) emit("up", ...placeOf(pointer.drag.last))
    pointer.drag = null
    repaint()
  }

  canvas.addEventListener("pointerdown", (event) => {
    // One pointer drags at a time, but a pen takes over from a palm that touched first.
    if (event.button !== 0 || !(shown.turns || shown.drags) || (pointer.drag && event.pointerType !== "pen")) return
    lift()
    pointer.drag = {id: event.pointerId, last: event, box: canvas.getBoundingClientRect()}
    canvas.setPointerCapture(event.pointerId)
    if (!shown.turns) emit("down", ...placeOf(event), event.pointerType === "mouse" ? 17 : 28)
  })
  canvas.addEventListener("pointermove", (event) => {
    const {drag} = pointer
    const [x, y] = (pointer.place = placeOf(event))
    if (shown.ring) repaint()
    if (!drag) {
      canvas.style.cursor = shown.grips?.some(([u, v]) => Math.hypot(u - x, v - y) * surface.scale < 17) ? "grab" : ""
      if (shown.hovers && !event.buttons) emit("hover", x, y)
    }
    if (drag?.id !== event.pointerId) return
    const all = event.getCoalescedEvents?.()
    for (const each of all?.length ? all : [event]) {
      const [right, down] = [each.clientX - drag.last.clientX, each.clientY - drag.last.clientY]
      if (Math.hypot(right, down) < 1.5) continue
      drag.last = each
      if (shown.turns) turn(right / 120, down / 120)
      else emit("move", ...placeOf(each))
    }
  })
  for (const type of /** @type {const} */ (["pointerup", "pointercancel"])) canvas.addEventListener(type, (event) => pointer.drag?.id === event.pointerId && lift())
  canvas.addEventListener("pointerleave", () => {
    pointer.place = null
    if (shown.hovers) emit("leave", 0, 0)
    else if (shown.ring) repaint()
  })
  canvas.addEventListener("wheel", (event) => {
    if (!shown.zooms) return
    event.preventDefault()
    emit("zoom", ...placeOf(event), 2 ** Math.max(-1, Math.min(1, -event.deltaY / 300)))
  }, {passive: false})
  canvas.addEventListener("keydown", (event) => {
    const way = ARROWS[event.key]
    if (!way || !(shown.turns || shown.keys)) return
    event.preventDefault()
    if (shown.turns) turn(0.1 * way[0], -0.1 * way[1])
    else emit("key", ...way)
  })
  return pointer
}
