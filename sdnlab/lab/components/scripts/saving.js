// Files out: those that Python writes, and pictures of stages, which are made here.

import {element} from "sdnlab/component"

export function download(name, blob) {
  const href = URL.createObjectURL(blob)
  element("a", {href, download: name}).click()
  setTimeout(() => URL.revokeObjectURL(href), 60_000)
}

/** A canvas for those of these that are in view, side by side; `update` copies them to it. */
export function joined(canvases) {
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
