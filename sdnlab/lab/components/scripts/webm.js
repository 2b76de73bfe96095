// A WebM file from VP8 frames. Browsers encode frames, but write a container only in real time.

/** In eight bytes, so that no element's size depends on the numbers in it. */
function bytes(kind, value) {
  const view = new DataView(new ArrayBuffer(8))
  if (kind === "float") view.setFloat64(0, value)
  else view.setBigUint64(0, BigInt(value))
  if (kind === "size") view.setUint8(0, 1)
  return view
}

/** An EBML element. Its parts are whole numbers, text, bytes or other elements. */
function element(id, ...parts) {
  const content = new Blob(parts.map((part) => (typeof part === "number" ? bytes("whole", part) : part)))
  const name = Uint8Array.from(id.toString(16).match(/../g), (pair) => parseInt(pair, 16))
  return new Blob([name, bytes("size", content.size), content])
}

const ID = {
  EBML: 0x1a45dfa3, DocType: 0x4282, DocTypeVersion: 0x4287, DocTypeReadVersion: 0x4285, Segment: 0x18538067,
  Info: 0x1549a966, TimestampScale: 0x2ad7b1, Duration: 0x4489, MuxingApp: 0x4d80, WritingApp: 0x5741,
  Tracks: 0x1654ae6b, TrackEntry: 0xae, TrackNumber: 0xd7, TrackUID: 0x73c5, TrackType: 0x83, CodecID: 0x86,
  Video: 0xe0, PixelWidth: 0xb0, PixelHeight: 0xba,
  Cues: 0x1c53bb6b, CuePoint: 0xbb, CueTime: 0xb3, CueTrackPositions: 0xb7, CueTrack: 0xf7, CueClusterPosition: 0xf1,
  Cluster: 0x1f43b675, Timestamp: 0xe7, SimpleBlock: 0xa3,
}

/** A key frame, and the frames that build on it. */
function cluster(frames) {
  const blocks = frames.map(({time, key, data}) => {
    const offset = time - frames[0].time
    return element(ID.SimpleBlock, Uint8Array.of(0x81, offset >> 8, offset & 255, key ? 0x80 : 0), data)
  })
  return element(ID.Cluster, element(ID.Timestamp, frames[0].time), ...blocks)
}

/** @param {{time: number, key: boolean, data: BlobPart}[]} frames In order, with times in whole milliseconds. */
export function webm(frames, {width, height}) {
  const groups = []
  for (const frame of frames) {
    if (frame.key) groups.push([])
    groups.at(-1).push(frame)
  }
  const clusters = groups.map(cluster)
  const duration = element(ID.Duration, bytes("float", frames.at(-1).time + 1))
  const info = element(ID.Info, element(ID.TimestampScale, 1e6), duration, element(ID.MuxingApp, "sdnlab"), element(ID.WritingApp, "sdnlab"))
  const video = element(ID.Video, element(ID.PixelWidth, width), element(ID.PixelHeight, height))
  const track = [element(ID.TrackNumber, 1), element(ID.TrackUID, 1), element(ID.TrackType, 1), element(ID.CodecID, "V_VP8"), video]
  const tracks = element(ID.Tracks, element(ID.TrackEntry, ...track))

  /** The index by which a player seeks, if the clusters begin at this place. */
  function cues(place) {
    const points = groups.map(([{time}], k) => {
      const position = element(ID.CueTrackPositions, element(ID.CueTrack, 1), element(ID.CueClusterPosition, place))
      place += clusters[k].size
      return element(ID.CuePoint, element(ID.CueTime, time), position)
    })
    return element(ID.Cues, new Blob(points))
  }
  const header = element(ID.EBML, element(ID.DocType, "webm"), element(ID.DocTypeVersion, 2), element(ID.DocTypeReadVersion, 2))
  const segment = element(ID.Segment, info, tracks, cues(info.size + tracks.size + cues(0).size), new Blob(clusters))
  return new Blob([header, segment], {type: "video/webm"})
}
