// A run that was saved as a page. Its stages and its player are the lab's own, and what Python would
// have told them is in the file.

import {parse} from "sdnlab/component"
import {filmOf} from "sdnlab/film"
import {build as buildPlayer} from "sdnlab/player"
import {build as buildStage} from "sdnlab/stage"

const {frames, layers, speed, camera, sheets, constants} = parse(document.getElementById("run").textContent)
const model = {key: "run", film: "run", esm_constants: constants}

/** Builds a part within this element, and gives the function that tells it something. */
function mount(host, build, sheet) {
  const root = host.attachShadow({mode: "open"})
  let tell = null
  root.adoptedStyleSheets = [new CSSStyleSheet()]
  root.adoptedStyleSheets[0].replaceSync(sheet)
  root.append(build({model, document, root, signal: new AbortController().signal, ask: async () => 0, listen: (receiver) => (tell = receiver)}))
  return tell
}

const film = filmOf(document, model.key)
let shown = null
film.addEventListener("change", () => {
  const now = film.frames[film.index]?.stages
  if (now === shown || !now) return
  shown = now
  stages.forEach((tell, k) => tell({...now[k], layers: now[k].layers.map((number) => layers[number])}))
})
const stages = [...document.querySelectorAll(".stage")].map((host) => mount(host, buildStage, sheets.stage))
for (const tell of stages) tell({camera})
mount(document.querySelector(".player"), buildPlayer, sheets.player)({first: 0, frames, speed})
