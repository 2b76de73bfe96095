"""A saved video, as a browser plays it."""

import base64
import io

import numpy as np
from PIL import Image

_PLAY = """async (address) => {
  const video = Object.assign(document.createElement("video"), {muted: true})
  const next = (event) => new Promise((resolve, reject) => {
    video.addEventListener(event, resolve, {once: true})
    video.onerror = () => reject(new Error(video.error.message))
  })
  video.src = URL.createObjectURL(await (await fetch(address)).blob())
  await next("loadeddata")
  const frame = () => {
    const size = {width: video.videoWidth, height: video.videoHeight}
    const canvas = Object.assign(document.createElement("canvas"), size)
    canvas.getContext("2d").drawImage(video, 0, 0)
    return canvas.toDataURL()
  }
  video.play()
  await new Promise((resolve) => video.requestVideoFrameCallback(resolve))
  const first = frame()
  video.playbackRate = 4
  await next("ended")
  return [video.currentTime, first, frame()]
}"""


def played(browser, path):
    """Its length in seconds, an early frame, and its last."""
    with browser.new_context() as context:
        address = "data:video/webm;base64," + base64.b64encode(path.read_bytes()).decode()
        seconds, *frames = context.new_page().evaluate(_PLAY, address)
    return seconds, *map(pixels, frames)


def pixels(picture):
    """Of a PNG file, or of a canvas's data URL."""
    if isinstance(picture, str):
        picture = io.BytesIO(base64.b64decode(picture.partition(",")[2]))
    return np.array(Image.open(picture).convert("L")).astype(int)


def differing(frame, picture):
    """The share of the picture's ink that the frame has otherwise, beyond what a codec blurs."""
    assert np.abs(np.subtract(frame.shape, picture.shape)).max() <= 1
    rows, columns = np.minimum(frame.shape, picture.shape)
    wrong = np.abs(frame[:rows, :columns] - picture[:rows, :columns]) > 50
    return wrong.sum() / (np.abs(picture - np.median(picture)) > 50).sum()
