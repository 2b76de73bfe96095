// Files out: those that Python writes, and pictures and films of stages, which are made here.

import {element} from "sdnlab/component"

function download(name, blob) {
  const href = URL.createObjectURL(blob)
  element("a", {href, download: name}).click()
  setTimeout(() => URL.revokeObjectURL(href), 60_000)
}

/** A canvas for those of these that are in view, side by side; `update` copies them to it. */
function joined(canvases) {
  const shown = [...canvases].filter((canvas) => canvas?.clientWidth)
  const picture = element("canvas", {width: shown.reduce((sum, {width}) => sum + width, 0), height: Math.max(...shown.map(({height}) => height))})
  const context = picture.getContext("2d")
  function update() {
    Object.assign(context, {fillStyle: getComputedStyle(shown[0]).getPropertyValue("--stage-stage")}).fillRect(0, 0, picture.width, picture.height)
    let left = 0
    for (const canvas of shown) {
      context.drawImage(canvas, left, (picture.height - canvas.height) / 2)
      left += canvas.width
    }
  }
  update()
  return {picture, update}
}

const arriving = new Map()

/** Adds a piece to the file that Python is sending, and saves it once it is whole. */
export function savePiece({name, piece, size}) {
  const file = new Blob([arriving.get(name) ?? "", piece])
  arriving.set(name, file)
  if (file.size < size) return
  arriving.delete(name)
  download(name, file)
}

export const savePicture = (name, canvases) => joined(canvases).picture.toBlob((blob) => download(name, blob))

/** Starts a film, to which `update` adds a frame, whose clock `hold` stops, and which `stop` saves. Null if the browser cannot. */
export function record(stem, canvases) {
  const mimeType = ["video/webm;codecs=vp8", "video/mp4"].find((type) => window.MediaRecorder?.isTypeSupported(type))
  if (!mimeType) return null
  const {picture, update} = joined(canvases)
  const recorder = new MediaRecorder(picture.captureStream(30), {mimeType, videoBitsPerSecond: 6e6})
  recorder.ondataavailable = ({data}) => download(`${stem}.${mimeType.includes("mp4") ? "mp4" : "webm"}`, data)
  recorder.start()
  const held = () => recorder.state === "paused"
  function hold(wanted) {
    if (wanted === held()) return
    recorder[wanted ? "pause" : "resume"]()
    update()
  }
  function stop() {
    hold(false)
    let left = 20 // counted, not timed: a busy encoder drops frames, and must not drop the last
    const holding = setInterval(() => {
      if (left--) return update()
      clearInterval(holding)
      recorder.stop()
    }, 30)
  }
  return {update, held, hold, stop}
}
