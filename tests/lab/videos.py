"""What a saved video holds."""

import base64
import io

import av
import numpy as np
from PIL import Image

_PLAY = """async (address) => {
  const video = Object.assign(document.createElement("video"), {muted: true})
  video.src = URL.createObjectURL(await (await fetch(address)).blob())
  return new Promise((resolve, reject) => {
    video.onended = () => resolve(video.currentTime)
    video.onerror = () => reject(new Error(video.error.message))
    Object.assign(video, {playbackRate: 4}).play()
  })
}"""


def played(browser, path):
    """For how many seconds a browser plays it, and its first and last frames.

    The frames are decoded apart, since a browser may end a video without showing the last one.
    """
    with browser.new_context() as context:
        address = "data:video/webm;base64," + base64.b64encode(path.read_bytes()).decode()
        seconds = context.new_page().evaluate(_PLAY, address)
    with av.open(path) as video:
        first, *_, last = video.decode(video=0)
    return seconds, _grey(first.to_image()), _grey(last.to_image())


def pixels(picture):
    """Of a PNG file, or of a canvas's data URL."""
    if isinstance(picture, str):
        picture = io.BytesIO(base64.b64decode(picture.partition(",")[2]))
    return _grey(Image.open(picture))


def _grey(image):
    return np.array(image.convert("L")).astype(int)


def differing(frame, picture):
    """The share of the picture's ink that the frame has otherwise, beyond what a codec blurs."""
    assert np.abs(np.subtract(frame.shape, picture.shape)).max() <= 1
    rows, columns = np.minimum(frame.shape, picture.shape)
    wrong = np.abs(frame[:rows, :columns] - picture[:rows, :columns]) > 50
    return wrong.sum() / (np.abs(picture - np.median(picture)) > 50).sum()
