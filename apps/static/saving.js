// Files out: tables of numbers, pictures and films, all made in the browser.

import {$, element, setText} from "./dom.js"
import {notify} from "./notices.js"
import {colour} from "./stage.js"

export function download(name, blob) {
  const href = URL.createObjectURL(blob)
  element("a", {href, download: name}).click()
  setTimeout(() => URL.revokeObjectURL(href), 60_000)
}

/** `pieces` are strings of whole lines. */
export const saveTable = (name, pieces) => download(name, new Blob(pieces, {type: "text/csv"}))

/** Those of the canvases that are in view, side by side. */
export function savePicture(name, ...canvases) {
  const shown = canvases.filter((canvas) => canvas.clientWidth)
  const picture = element("canvas", {width: shown.reduce((sum, {width}) => sum + width, 0), height: Math.max(...shown.map(({height}) => height))})
  const context = picture.getContext("2d")
  Object.assign(context, {fillStyle: colour("stage")}).fillRect(0, 0, picture.width, picture.height)
  shown.reduce((left, canvas) => (context.drawImage(canvas, left, (picture.height - canvas.height) / 2), left + canvas.width), 0)
  picture.toBlob((blob) => download(name, blob))
}

/**
 * Wires the Video button to film the player's run from its start, after `prepare()`.
 * Call the result whenever the player changes: it saves the film once the run has stopped.
 */
export function offerVideo(stem, canvas, player, prepare) {
  const label = $("save-video").lastElementChild
  let recorder = null
  $("save-video").onclick = () => {
    if (recorder || !player.frame) return player.seek(player.index)
    const mimeType = ["video/webm;codecs=vp8", "video/mp4"].find((type) => window.MediaRecorder?.isTypeSupported(type))
    if (!mimeType) return notify("video", "This browser cannot record video.")
    prepare()
    player.seek(0)
    player.toggle()
    recorder = new MediaRecorder(canvas.captureStream(30), {mimeType, videoBitsPerSecond: 6e6})
    recorder.ondataavailable = ({data}) => download(`${stem}.${mimeType.includes("mp4") ? "mp4" : "webm"}`, data)
    recorder.start()
    setText(label, "Stop")
  }
  return () => {
    if (!recorder || player.playing) return
    recorder.stop()
    recorder = null
    setText(label, "Video")
  }
}
