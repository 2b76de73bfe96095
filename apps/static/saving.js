// Files out: tables of numbers, pictures and films, all made in the browser.

import {element} from "./dom.js"
import {notify} from "./notices.js"

function download(name, blob) {
  const href = URL.createObjectURL(blob)
  element("a", {href, download: name}).click()
  setTimeout(() => URL.revokeObjectURL(href), 60_000)
}

/** `pieces` are strings of whole lines. */
export const saveTable = (name, pieces) => download(name, new Blob(pieces, {type: "text/csv"}))

export const savePicture = (name, canvas) => canvas.toBlob((blob) => download(name, blob))

/** Records the canvas until the returned function is called, and then saves the film. */
export function record(stem, canvas) {
  const mimeType = ["video/webm;codecs=vp8", "video/mp4"].find((type) => window.MediaRecorder?.isTypeSupported(type))
  if (!mimeType) return notify("video", "This browser cannot record video.")
  const recorder = new MediaRecorder(canvas.captureStream(30), {mimeType, videoBitsPerSecond: 6e6})
  recorder.ondataavailable = ({data}) => download(`${stem}.${mimeType.includes("mp4") ? "mp4" : "webm"}`, data)
  recorder.start()
  return () => recorder.stop()
}
