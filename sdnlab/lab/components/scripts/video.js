// Videos of stages. A video has its own clock, and the player waits for its encoder, so it is whole
// however busy the device is.

import {element} from "sdnlab/component"
import {download, joined} from "sdnlab/saving"
import {webm} from "sdnlab/webm"

const FRAME = 1 / 30 // seconds: the most that the playhead may move between two pictures
const MOST_WAITING = 4 // pictures that the encoder has yet to finish
const KEY_EVERY = 2000 // milliseconds
const LAST_PICTURES = 5 // a tenth of a second apart, so that the end stays in view

const VP8 = {codec: "vp8", bitrate: 6e6, framerate: 30}
let hasEncoder = false
window.VideoEncoder?.isConfigSupported({...VP8, width: 1920, height: 1080}).then(({supported}) => (hasEncoder = supported))
const hasWebP = () => element("canvas", {width: 1, height: 1}).toDataURL("image/webp").startsWith("data:image/webp")

/** By WebCodecs, which only https and localhost have. */
function videoEncoder(picture) {
  const frames = []
  function output(chunk) {
    const data = new Uint8Array(chunk.byteLength)
    chunk.copyTo(data)
    frames.push({time: chunk.timestamp / 1000, key: chunk.type === "key", data})
  }
  const encoder = new VideoEncoder({output, error: (error) => reportError(error)})
  encoder.configure({...VP8, width: picture.width, height: picture.height})
  let lastKey = -Infinity
  return {
    waiting: () => encoder.encodeQueueSize,
    add(time) {
      const [frame, keyFrame] = [new VideoFrame(picture, {timestamp: 1000 * time, alpha: "discard"}), time - lastKey >= KEY_EVERY]
      if (keyFrame) lastKey = time
      encoder.encode(frame, {keyFrame})
      frame.close()
    },
    async finish() {
      await encoder.flush()
      encoder.close()
      return frames
    },
  }
}

/** For a classroom's plain http. A lossy WebP picture holds a key frame of VP8. */
function pictureEncoder(picture) {
  const frames = []
  let waiting = 0
  async function encode(time) {
    waiting++
    const file = await new Promise((resolve) => picture.toBlob(resolve, "image/webp", 0.8))
    const chunks = new DataView(await file.arrayBuffer())
    const size = (at) => chunks.getUint32(at + 4, true)
    let at = 12
    while (chunks.getUint32(at) !== 0x56503820 /* "VP8 " */) at += 8 + size(at) + (size(at) % 2)
    waiting--
    return {time, key: true, data: new Uint8Array(chunks.buffer, at + 8, size(at))}
  }
  return {waiting: () => waiting, add: (time) => frames.push(encode(time)), finish: () => Promise.all(frames)}
}

function frameByFrame(stem, {picture, update: paint}, encoder) {
  let [clock, taken] = [0, -1] // in seconds, and in frames
  function update() {
    const frame = Math.floor(clock / FRAME + 1e-6)
    if (frame === taken) return
    paint()
    encoder.add(Math.round(1000 * FRAME * (taken = frame)))
  }
  update()
  return {
    allow: (seconds) => (encoder.waiting() > MOST_WAITING ? 0 : Math.min(seconds, FRAME)),
    advance: (seconds) => void (clock += seconds),
    update,
    async stop() {
      for (let k = 0; k < LAST_PICTURES; k++) {
        clock += 0.1
        update()
      }
      download(`${stem}.webm`, webm(await encoder.finish(), picture))
    },
  }
}

/** For a browser with neither encoder. Its recorder follows the wall's clock, and may drop frames. */
function inRealTime(stem, {picture, update}) {
  const mimeType = ["video/webm;codecs=vp8", "video/mp4"].find((type) => window.MediaRecorder?.isTypeSupported(type))
  if (!mimeType) return null
  const recorder = new MediaRecorder(picture.captureStream(30), {mimeType, videoBitsPerSecond: VP8.bitrate})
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
  return {allow: (seconds) => (held() ? 0 : seconds), advance: (_seconds, starved) => hold(starved), update, stop}
}

/**
 * Starts a video, or gives null if the browser cannot. The player asks `allow` how much of the time
 * that has passed it may play, and tells `advance` how much it did play, and whether it is out of
 * frames. `update` takes a picture, and `stop` saves the file.
 */
export function record(stem, canvases) {
  const stages = joined(canvases)
  if (hasEncoder) return frameByFrame(stem, stages, videoEncoder(stages.picture))
  return hasWebP() ? frameByFrame(stem, stages, pictureEncoder(stages.picture)) : inRealTime(stem, stages)
}
